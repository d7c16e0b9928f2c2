//! A domain is a hardware unit: the part of a counter's name before `__`.

const PREFIX: &str = "domain_";

pub fn unit_of(metric: &str) -> &str {
    metric.split("__").next().unwrap_or(metric)
}

pub fn domain_name(unit: &str) -> String {
    format!("{PREFIX}{unit}")
}

/// The domain that `text` names, if it has the form of one or of its file.
pub fn domain_named_by(text: &str) -> Option<&str> {
    Some(text.trim_end_matches(".csv")).filter(|name| name.starts_with(PREFIX))
}

/// The units that link the GPU to others. CUPTI does not configure them together with most of the rest.
pub fn is_link(metric: &str) -> bool {
    matches!(unit_of(metric), "nvlrx" | "nvltx" | "ctc" | "pcie")
}

pub fn describe(unit: &str) -> &'static str {
    match unit {
        "ctc" => "the chip-to-chip link to a Grace CPU",
        "dram" => "device memory: bytes and sectors read and written",
        "dramc" => "the memory controllers",
        "fbpa" => "the frame buffer partitions, between L2 and device memory",
        "fe" => "the front end, which takes work from the driver",
        "gcc" => "the cache of constants and instructions that a cluster of SMs shares",
        "gpc" => "the clusters of SMs",
        "gpu" => "the whole GPU: time and cycles",
        "gr" => "the compute engine: blocks launched and cycles busy",
        "idc" => "the cache for constants that are read by index",
        "l1tex" => "L1, shared memory and the texture units",
        "lrc" => "the coalescer of requests on their way to L2",
        "lts" => "the slices of the L2 cache",
        "nvlrx" => "NVLink, receiving",
        "nvltx" => "NVLink, sending",
        "pcie" => "the PCIe link to the host",
        "sm" => "the streaming multiprocessors: instructions, warps and pipelines",
        "smsp" => "the four schedulers of each SM: issue, stalls and instructions by kind",
        "sys" => "the system clock",
        "syslrc" => "the coalescer of requests for host and peer memory",
        "syslts" => "the L2 slices for host and peer memory",
        "tpc" => "the pairs of SMs",
        _ => "a hardware unit that nvcd has no description of",
    }
}
