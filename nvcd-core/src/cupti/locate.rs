//! Where to look for libcupti, best first.

use std::env;
use std::path::{Path, PathBuf};

const OLDEST_MAJOR: u32 = 12;
const NEWEST_MAJOR: u32 = 13;
const IN_A_TOOLKIT: [&str; 4] = ["extras/CUPTI/lib64", "lib64", "lib", "targets/x86_64-linux/lib"];
const IN_SITE_PACKAGES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];

/// Files or bare names to try, or the reason that one is passed over.
pub fn candidates(driver_major: Option<u32>) -> Vec<Result<PathBuf, String>> {
    let vet = |path: PathBuf| match (major_of(&path), driver_major) {
        (Some(major), Some(driver)) if major > driver => {
            Err(format!("{} is for CUDA {major}, and the driver for CUDA {driver}", path.display()))
        }
        _ => Ok(path),
    };
    if let Some(named) = path_in(crate::request::variables::CUPTI_PATH) {
        let file = std::path::absolute(&named).ok().filter(|file| file.is_file());
        let absent = || format!("NVCD_CUPTI_PATH is {}, which is not a file", named.display());
        return vec![file.ok_or_else(absent).and_then(vet)];
    }
    // A second copy beside the program's own would fight it for the driver.
    let is_cupti = |path: &PathBuf| file_name(path).starts_with("libcupti");
    if let Some(loaded) = crate::os::loaded_libraries().into_iter().find(is_cupti) {
        return vec![Ok(loaded)];
    }

    let home: Vec<PathBuf> =
        ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(path_in).flat_map(toolkit).collect();
    let elsewhere = other_folders();
    let mut found = Vec::new();
    // The driver's own generation comes first: an older CUPTI can miss a newer program's kernels.
    let newest = driver_major.unwrap_or(NEWEST_MAJOR).max(NEWEST_MAJOR);
    for major in (OLDEST_MAJOR..=newest).rev() {
        let name = format!("libcupti.so.{major}");
        let within = |folders: &[PathBuf]| -> Vec<_> {
            folders
                .iter()
                .map(|folder| folder.join(&name))
                .filter(|file| file.is_file())
                .map(vet)
                .collect()
        };
        found.extend(within(&home));
        found.extend(vet(PathBuf::from(&name)).ok().map(Ok));
        found.extend(within(&elsewhere));
    }
    found
}

fn other_folders() -> Vec<PathBuf> {
    let toolkits =
        ["/usr/local", "/opt"].into_iter().flat_map(|root| children(Path::new(root), "cuda"));
    let mut folders: Vec<PathBuf> =
        toolkits.chain(path_in("CONDA_PREFIX")).flat_map(toolkit).collect();

    let own_file = crate::os::own_file().unwrap_or_default();
    let programs = [own_file.clone(), env::current_exe().unwrap_or_default()];
    let prefixes = (["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(path_in))
        .chain(programs.iter().filter_map(|program| Some(program.parent()?.parent()?.into())))
        .chain(path_in("HOME").map(|home| home.join(".local")))
        .chain(["/usr/local".into(), "/usr".into()]);
    let sites = prefixes
        .flat_map(|prefix| children(&prefix.join("lib"), "python3"))
        .flat_map(|python| [python.join("site-packages"), python.join("dist-packages")]);
    for site in own_file.ancestors().map(PathBuf::from).chain(sites) {
        folders.extend(IN_SITE_PACKAGES.map(|inner| site.join(inner)));
    }

    if let Some(cache) = crate::os::cache_folder() {
        folders.extend([cache.join("cupti/lib"), cache.join("cupti12/lib")]);
    }
    folders
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn toolkit(root: PathBuf) -> [PathBuf; 4] {
    IN_A_TOOLKIT.map(|inner| root.join(inner))
}

/// The entries of `folder` whose names begin with `prefix`, sorted.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut found: Vec<PathBuf> =
        entries.filter(|path| file_name(path).starts_with(prefix)).collect();
    found.sort();
    found
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// From a soname. Files named by year, such as libcupti.so.2025.3.1, give none.
fn major_of(path: &Path) -> Option<u32> {
    file_name(path).strip_prefix("libcupti.so.")?.parse().ok()
}
