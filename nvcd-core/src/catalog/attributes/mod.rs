//! Values that come from a launch or from its device, and cost no counter. The names are ncu's.

mod occupancy;

pub use occupancy::Facts;

use nvcd_sys as sys;
use std::sync::LazyLock;

/// Unlike the other attributes, this one is a count, which is added up over launches.
pub const GRID_SIZE: &str = "launch__grid_size";

macro_rules! named {
    ($($name:ident,)*) => { &[$((stringify!($name), sys::$name)),*] };
}

const OF_DEVICE: &[(&str, u32)] = named![
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
    CU_DEVICE_ATTRIBUTE_WARP_SIZE,
    CU_DEVICE_ATTRIBUTE_CLOCK_RATE,
    CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
    CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH,
    CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
    CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE,
    CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY,
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR,
    CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK,
    CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
    CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
    CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT,
    CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS,
    CU_DEVICE_ATTRIBUTE_ECC_ENABLED,
    CU_DEVICE_ATTRIBUTE_INTEGRATED,
    CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
    CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
    CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
    CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO,
];

type Rule = fn(&Facts) -> Option<f64>;

fn extent(facts: &Facts, at: usize) -> Option<f64> {
    Some(facts.shape?.0[at].into())
}

/// Each one's name, unit, description and value.
#[rustfmt::skip]
const OF_LAUNCH: &[(&str, &str, &str, Rule)] = &[
    (GRID_SIZE, "block", "thread blocks, from the launch's shape", |it| Some(it.shape?.blocks())),
    ("launch__block_size", "", "threads in a block", |it| Some(it.shape?.block_threads())),
    ("launch__thread_count", "thread", "threads in the grid", |it| Some(it.shape?.threads())),
    ("launch__grid_dim_x", "", "the grid's extent in x", |it| extent(it, 0)),
    ("launch__grid_dim_y", "", "the grid's extent in y", |it| extent(it, 1)),
    ("launch__grid_dim_z", "", "the grid's extent in z", |it| extent(it, 2)),
    ("launch__block_dim_x", "", "a block's extent in x", |it| extent(it, 3)),
    ("launch__block_dim_y", "", "a block's extent in y", |it| extent(it, 4)),
    ("launch__block_dim_z", "", "a block's extent in z", |it| extent(it, 5)),
    ("launch__registers_per_thread", "register/thread", "registers that a thread uses",
        |it| Some(it.registers()?.into())),
    ("launch__registers_per_thread_allocated", "register/thread", "registers that a thread is given",
        |it| it.allocated_registers()),
    ("launch__shared_mem_per_block_static", "byte/block", "shared memory that the kernel declares",
        |it| Some(it.resources?.static_shared_bytes.into())),
    ("launch__shared_mem_per_block_dynamic", "byte/block", "shared memory that the launch asks for",
        |it| Some(it.resources?.dynamic_shared_bytes.into())),
    ("launch__shared_mem_per_block_driver", "byte/block", "shared memory that the driver keeps in each block",
        |it| it.shape.and(it.reserved_shared())),
    ("launch__shared_mem_per_block", "byte/block", "a block's static, dynamic and driver's shared memory",
        |it| it.shared()),
    ("launch__shared_mem_per_block_allocated", "byte/block", "shared memory that a block is given",
        |it| it.allocated_shared()),
    ("launch__occupancy_limit_blocks", "block", "the most blocks that an SM ever holds",
        |it| it.limit_by_blocks()),
    ("launch__occupancy_limit_warps", "block", "blocks that an SM has warps for",
        |it| it.limit_by_warps()),
    ("launch__occupancy_limit_registers", "block", "blocks that an SM has registers for",
        |it| it.limit_by_registers()),
    ("launch__occupancy_limit_shared_mem", "block", "blocks that all of an SM's shared memory has room for",
        |it| it.limit_by_shared()),
    ("launch__waves_per_multiprocessor", "", "how many times over the grid fills the GPU",
        |it| it.waves()),
    ("sm__maximum_warps_avg_per_active_cycle", "warp", "the most of the launch's warps that an SM holds",
        |it| it.resident_warps()),
    ("sm__maximum_warps_per_active_cycle_pct", "percent", "theoretical occupancy",
        |it| it.occupancy()),
];

pub struct Attribute {
    pub name: String,
    pub unit: &'static str,
    pub about: String,
    source: Source,
}

enum Source {
    Launch(Rule),
    Device(u32),
}

/// Sorted by name.
pub static ALL: LazyLock<Vec<Attribute>> = LazyLock::new(|| {
    let of_launch = OF_LAUNCH.iter().map(|&(name, unit, about, rule)| Attribute {
        name: name.into(),
        unit,
        about: about.into(),
        source: Source::Launch(rule),
    });
    let of_device = OF_DEVICE.iter().map(|&(name, id)| Attribute {
        name: name.replace("CU_DEVICE_", "device__").to_lowercase(),
        unit: "",
        about: format!("the driver's {name}"),
        source: Source::Device(id),
    });
    let mut all = Vec::from_iter(of_launch.chain(of_device));
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
});

/// `name` is in lower case.
pub fn find(name: &str) -> Option<&'static Attribute> {
    ALL.binary_search_by(|it| it.name.as_str().cmp(name)).ok().map(|at| &ALL[at])
}

pub fn is_attribute(name: &str) -> bool {
    find(name).is_some()
}

/// What must be asked of a device for any attribute to have a value.
pub fn device_questions() -> impl Iterator<Item = u32> {
    OF_DEVICE.iter().map(|it| it.1)
}

impl Attribute {
    /// The value, or why there is none.
    pub fn value(&self, facts: &Facts) -> Result<f64, &'static str> {
        const UNTOLD: &str = "the driver did not tell it";
        match self.source {
            Source::Device(id) => facts.of_device(id).ok_or(UNTOLD),
            Source::Launch(_) if facts.shape.is_none() => {
                Err("only a single kernel's launch has a grid")
            }
            Source::Launch(rule) => rule(facts).ok_or(UNTOLD),
        }
    }
}
