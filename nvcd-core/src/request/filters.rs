//! Which launches to measure, under ncu's names and NVBit's.

use super::kernel_id::KernelId;
use super::nvtx_filter::{NvtxFilter, OpenRange};
use super::variables::{self, Variables, described};
use crate::error::{Error, Result};
use nvcd_records::{Device, FilterFlags, Pattern, PatternError, Per, RankSet, names};
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Filters {
    kernel_include: Option<Pattern>,
    kernel_exclude: Option<Pattern>,
    kernel_id: Option<KernelId>,
    name_base: NameBase,
    region_include: Vec<Pattern>,
    region_exclude: Vec<Pattern>,
    nvtx_include: Vec<NvtxFilter>,
    nvtx_exclude: Vec<NvtxFilter>,
    devices: Option<Vec<String>>,
    pub ranks: Option<RankSet>,
    /// Which of the launches that pass the other filters are measured, counted from 0.
    pub window: Range<u64>,
    pub kill: bool,
    pub from_start: bool,
    pub sample: u64,
    pub first: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
enum NameBase {
    Function,
    Demangled,
    Mangled,
}

/// What the kernel filters make of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameMatch {
    Selected,
    /// `-k` names something else.
    NotIncluded,
    Excluded,
}

/// One use of one filter.
pub struct Trial<'a> {
    pub flag: &'static str,
    pub text: &'a str,
    pub subject: Subject,
    pub has_matched: bool,
    /// What it was tried on, as the user would have to write that.
    pub names: &'a dyn Fn() -> Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Subject {
    Kernel,
    Region,
    Launch,
}

impl<'a> Trial<'a> {
    pub fn of_number(flag: &'static str, text: &'a str, has_matched: bool) -> Self {
        Self { flag, text, subject: Subject::Launch, has_matched, names: &Vec::new }
    }
}

fn bad_regex(variable: &str) -> impl Fn(PatternError) -> Error {
    move |cause| {
        Error::Request(format!("{} has a bad regular expression: {cause}", described(variable)))
    }
}

fn each_line<T>(
    variables: &Variables,
    name: &str,
    parse: fn(&str) -> std::result::Result<T, PatternError>,
) -> Result<Vec<T>> {
    let text = variables.text(name).unwrap_or_default();
    text.lines().map(|line| parse(line).map_err(bad_regex(name))).collect()
}

impl Filters {
    pub fn read(variables: &Variables, per: Per) -> Result<Self> {
        use variables::*;
        let pattern = |name| {
            variables
                .text(name)
                .map(|text| Pattern::parse(&text).map_err(bad_regex(name)))
                .transpose()
        };
        let bases = [
            ("function", NameBase::Function),
            ("demangled", NameBase::Demangled),
            ("mangled", NameBase::Mangled),
        ];
        let filters = Self {
            kernel_include: pattern(KERNEL_NAME)?,
            kernel_exclude: pattern(KERNEL_EXCLUDE)?,
            name_base: variables.choice(KERNEL_NAME_BASE, &bases)?.unwrap_or(NameBase::Function),
            kernel_id: variables.text(KERNEL_ID).map(|it| KernelId::parse(&it)).transpose()?,
            region_include: each_line(variables, REGION_INCLUDE, Pattern::parse)?,
            region_exclude: each_line(variables, REGION_EXCLUDE, Pattern::parse)?,
            nvtx_include: each_line(variables, NVTX_INCLUDE, NvtxFilter::parse)?,
            nvtx_exclude: each_line(variables, NVTX_EXCLUDE, NvtxFilter::parse)?,
            devices: variables.parsed(
                DEVICES,
                "device numbers or UUIDs, separated by commas",
                parse_devices,
            )?,
            ranks: variables
                .parsed(RANKS, "numbers or spans, such as 0,4-7", |it| it.parse().ok())?,
            window: read_window(variables)?,
            kill: variables
                .switch(KILL)?
                .or(variables.switch("TERMINATE_UPON_LIMIT")?)
                .unwrap_or(false),
            from_start: variables
                .switch(PROFILE_FROM_START)?
                .or(variables.switch("ACTIVE_FROM_START")?)
                .unwrap_or(true),
            sample: variables.number(SAMPLE, 1)?.unwrap_or(1),
            first: variables.number(FIRST, 1)?,
        };
        if variables.switch(KILL)? == Some(true) && filters.window.end == u64::MAX {
            return Err(Error::Request(format!(
                "{} needs {}",
                described(KILL),
                described(LAUNCH_COUNT)
            )));
        }
        if per == Per::Region && (filters.picks_kernels() || filters.window != (0..u64::MAX)) {
            return Err(Error::Request(
                "a region is counted whole, so kernels cannot be picked by name or number with --per region. \
                 Use --region-include, --region-exclude or --sample, or measure --per launch"
                    .into(),
            ));
        }
        Ok(filters)
    }

    /// The same choice of devices and ranks, and every launch on those.
    pub fn of_devices_only(&self) -> Result<Self> {
        let (devices, ranks) = (self.devices.clone(), self.ranks.clone());
        Ok(Self { devices, ranks, ..Self::read(&Variables::default(), Per::Launch)? })
    }

    pub fn picks_kernels(&self) -> bool {
        self.kernel_include.is_some() || self.kernel_exclude.is_some() || self.kernel_id.is_some()
    }

    pub fn names_kernels(&self) -> bool {
        self.kernel_include.is_some() || self.name_in_id().is_some()
    }

    fn name_in_id(&self) -> Option<&Pattern> {
        self.kernel_id.as_ref()?.name.as_ref()
    }

    pub fn counts_invocations(&self) -> bool {
        self.kernel_id.as_ref().is_some_and(|it| it.invocation.is_some())
    }

    /// `number` counts the launches under one base name, from 1.
    pub fn selects_invocation(&self, number: u64, note: fn(Trial)) -> bool {
        let Some(KernelId { text, invocation: Some(wanted), .. }) = &self.kernel_id else {
            return true;
        };
        let has_matched = wanted.is_match(&number.to_string());
        note(Trial::of_number("--kernel-id", text, has_matched));
        has_matched
    }

    /// The form that `--kernel-name-base` asks for.
    pub fn base_name(&self, mangled: &str) -> String {
        match self.name_base {
            NameBase::Function => names::function_name(&names::demangle(mangled)).into(),
            NameBase::Demangled => names::demangle(mangled),
            NameBase::Mangled => mangled.into(),
        }
    }

    /// `note` is told how each filter fared.
    pub fn match_kernel(&self, mangled: &str, note: fn(Trial)) -> NameMatch {
        let name = &*self.base_name(mangled);
        let matches = |(flag, pattern): (_, Option<&Pattern>)| {
            let (text, has_matched) = (&pattern?.to_string(), pattern?.matches(name));
            let names = &|| vec![name.into()];
            note(Trial { flag, text, subject: Subject::Kernel, has_matched, names });
            Some(has_matched)
        };
        let patterns = [
            ("--kernel-exclude", self.kernel_exclude.as_ref()),
            ("-k", self.kernel_include.as_ref()),
            ("--kernel-id", self.name_in_id()),
        ];
        match patterns.map(matches) {
            [Some(true), ..] => NameMatch::Excluded,
            [_, Some(false), _] | [.., Some(false)] => NameMatch::NotIncluded,
            _ => NameMatch::Selected,
        }
    }

    pub fn picks_regions(&self) -> bool {
        !(self.region_include.is_empty() && self.region_exclude.is_empty())
    }

    /// Such filters look at more than a region's path.
    pub fn picks_nvtx_ranges(&self) -> bool {
        !(self.nvtx_include.is_empty() && self.nvtx_exclude.is_empty())
    }

    /// `ranges` run from the outermost in. A pattern that matches a region, by its name or by its
    /// path, covers all that is nested in it. `note` is told how each filter fared.
    pub fn selects_region(&self, ranges: &[OpenRange], note: fn(Trial)) -> bool {
        let (path, subject) = (Vec::from_iter(ranges.iter().map(|it| it.name)), Subject::Region);
        let by_pattern = |flag, patterns: &[Pattern]| {
            patterns.iter().fold(false, |found, pattern| {
                let (text, has_matched) = (&pattern.to_string(), pattern.covers(&path));
                let names = &|| path.iter().map(|&it| it.into()).collect();
                note(Trial { flag, text, subject, has_matched, names });
                found || has_matched
            })
        };
        let by_nvtx = |flag, filters: &[NvtxFilter]| {
            filters.iter().fold(false, |found, filter| {
                let (text, has_matched) = (&filter.text, filter.covers(&path, ranges));
                let names = &|| ranges.iter().map(OpenRange::spelled).collect();
                note(Trial { flag, text, subject, has_matched, names });
                found || has_matched
            })
        };
        let is_included = by_pattern("--region-include", &self.region_include)
            | by_nvtx("--nvtx-include", &self.nvtx_include);
        let is_excluded = by_pattern("--region-exclude", &self.region_exclude)
            | by_nvtx("--nvtx-exclude", &self.nvtx_exclude);
        let includes_all = self.region_include.is_empty() && self.nvtx_include.is_empty();
        (includes_all || is_included) && !is_excluded
    }

    pub fn selects_device(&self, device: &Device) -> bool {
        self.devices.as_ref().is_none_or(|names| names.iter().any(|name| is_called(device, name)))
    }

    /// Fails if the list names a device that is not among `devices`.
    pub fn check_devices(&self, devices: &[Device]) -> Result<()> {
        let mut names = self.devices.iter().flatten();
        match names.find(|name| !devices.iter().any(|device| is_called(device, name))) {
            None => Ok(()),
            Some(name) => Err(match name.parse() {
                Ok(asked) => Error::NoSuchDevice { asked, visible: devices.len() as u32 },
                Err(_) => Error::Request(format!(
                    "no visible device has the UUID {name}. `nvidia-smi -L` lists them"
                )),
            }),
        }
    }

    pub fn selects_rank(&self, rank: Option<u32>) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| ranks.contains(rank.unwrap_or(0)))
    }

    /// Those that leave launches out of the totals, spelt alike however they were given. The ranks
    /// are a part of the job.
    pub fn as_flags(&self) -> FilterFlags {
        let sorted = |mut texts: Vec<String>| {
            texts.sort();
            texts.dedup();
            Some(texts.join("\n")).filter(|it| !it.is_empty())
        };
        // Stored baselines have NVTX filters under the regions' flags.
        let texts = |patterns: &[Pattern], nvtx: &[NvtxFilter]| {
            let nvtx = nvtx.iter().map(|it| it.text.clone());
            sorted(patterns.iter().map(Pattern::to_string).chain(nvtx).collect())
        };
        let Range { start, end } = self.window;
        let base = match self.name_base {
            NameBase::Function => None,
            NameBase::Demangled => Some("demangled"),
            NameBase::Mangled => Some("mangled"),
        };
        let flags = [
            ("kernel-name", texts(self.kernel_include.as_slice(), &[])),
            ("kernel-exclude", texts(self.kernel_exclude.as_slice(), &[])),
            ("kernel-id", self.kernel_id.as_ref().map(|it| it.text.clone())),
            ("kernel-name-base", base.filter(|_| self.picks_kernels()).map(String::from)),
            ("region-include", texts(&self.region_include, &self.nvtx_include)),
            ("region-exclude", texts(&self.region_exclude, &self.nvtx_exclude)),
            ("devices", self.devices.clone().and_then(sorted)),
            ("launch-skip", (start > 0).then(|| start.to_string())),
            ("launch-count", (end < u64::MAX).then(|| end.saturating_sub(start).to_string())),
            ("profile-from-start", (!self.from_start).then(|| "off".into())),
        ];
        flags.into_iter().filter_map(|(flag, value)| Some((flag.into(), value?))).collect()
    }
}

fn is_called(device: &Device, name: &str) -> bool {
    name.parse() == Ok(device.ordinal)
        || (name.starts_with("GPU-") && device.uuid.starts_with(name))
}

fn parse_devices(text: &str) -> Option<Vec<String>> {
    let is_valid = |name: &str| name.parse::<u32>().is_ok() || name.starts_with("GPU-");
    text.split(',').map(str::trim).map(|name| is_valid(name).then(|| name.into())).collect()
}

fn read_window(variables: &Variables) -> Result<Range<u64>> {
    let skip = variables.number(variables::LAUNCH_SKIP, 0)?;
    let count = variables.number(variables::LAUNCH_COUNT, 1)?;
    if skip.is_some() || count.is_some() {
        let skip = skip.unwrap_or(0);
        return Ok(skip..skip.saturating_add(count.unwrap_or(u64::MAX)));
    }
    // Accel-Sim counts from 1, includes its end, and takes 0 for no limit.
    let sim_start =
        variables.number("DYNAMIC_KERNEL_LIMIT_START", 0)?.map(|start| start.saturating_sub(1));
    let sim_end = variables.number("DYNAMIC_KERNEL_LIMIT_END", 0)?.filter(|&end| end > 0);
    let start = variables.number("START_GRID_NUM", 0)?.or(sim_start).unwrap_or(0);
    Ok(start..variables.number("END_GRID_NUM", 0)?.or(sim_end).unwrap_or(u64::MAX))
}
