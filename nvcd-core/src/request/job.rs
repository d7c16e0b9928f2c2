//! Which job a process belongs to, and where its records go.

use super::variables::{self, Variables};
use crate::error::{Error, Result};
use nvcd_records::{read_header, record_files};
use std::ffi::OsString;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

const RANKS: [&str; 6] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "RANK",
    "SLURM_PROCID",
];
const SIZES: [&str; 5] = [
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
];
/// Set by the first preloaded process, so that its children join its run.
pub const INHERITED_RUN: &str = "NVCD_INHERITED_RUN";

fn first_number(variables: &Variables, names: &[&str]) -> Option<u32> {
    names.iter().find_map(|name| variables.text(name)?.parse().ok())
}

pub fn rank(variables: &Variables) -> Option<u32> {
    first_number(variables, &RANKS)
}

pub fn size(variables: &Variables) -> u32 {
    rank(variables).and(first_number(variables, &SIZES)).unwrap_or(1)
}

/// The id that every rank of a job arrives at on its own. A lone process has none.
pub fn shared_run_id(variables: &Variables) -> Option<String> {
    variables.text(variables::RUN_ID).or_else(|| {
        // A lone rank may be an interactive shell, whose runs have nothing to do with each other.
        if size(variables) < 2 {
            return None;
        }
        let is_on_one_node =
            ["LOCAL_WORLD_SIZE", "MPI_LOCALNRANKS"].map(|it| first_number(variables, &[it]));
        let is_on_one_node = is_on_one_node.contains(&Some(size(variables)));
        let marks = [
            "OMPI_MCA_orte_precondition_transports",
            "PMIX_NAMESPACE",
            "PMI_KVSNAME",
            "TORCHELASTIC_RUN_ID",
            "MASTER_ADDR",
            "MASTER_PORT",
            "SLURM_JOB_ID",
            "SLURM_STEP_ID",
        ];
        let mut marks: Vec<String> = marks.iter().filter_map(|name| variables.text(name)).collect();
        if is_on_one_node {
            // torchrun calls every job "none", but each has its own folder for logs.
            let logs = variables.text("TORCHELASTIC_ERROR_FILE").map(PathBuf::from);
            marks
                .extend(logs.and_then(|file| Some(file.ancestors().nth(2)?.display().to_string())));
        }
        if marks.is_empty() {
            marks.push(
                variables
                    .text(INHERITED_RUN)
                    .unwrap_or(std::os::unix::process::parent_id().to_string()),
            );
        }
        Some(run_id_from(&marks))
    })
}

/// The same in any process.
pub fn run_id_from(marks: &[String]) -> String {
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write(marks.join("\n").as_bytes());
    format!("{:016x}", hasher.finish())
}

pub fn run_id(variables: &Variables) -> String {
    let random = || format!("{:016x}", RandomState::new().hash_one(std::process::id()));
    shared_run_id(variables).or_else(|| variables.text(INHERITED_RUN)).unwrap_or_else(random)
}

/// NVCD_OUTPUT as an absolute path, with ncu's macros expanded.
pub fn output_folder(variables: &Variables) -> Result<Option<PathBuf>> {
    let Some(template) = variables.raw(variables::OUTPUT).filter(|it| !it.is_empty()) else {
        return Ok(None);
    };
    let mut previous = None;
    for number in 1.. {
        let path = expand(template.as_encoded_bytes(), variables, number)?;
        // The ranks of one job must arrive at the same number, whichever of them comes first.
        let is_joinable = |run: String| resident_run(&path).is_none_or(|resident| resident == run);
        if !path.exists()
            || (size(variables) > 1 && is_joinable(run_id(variables)))
            || previous.as_ref() == Some(&path)
        {
            return std::path::absolute(&path).map(Some).map_err(Error::file("find", path));
        }
        previous = Some(path);
    }
    Ok(previous)
}

/// The run whose records are in `folder`.
pub fn resident_run(folder: &Path) -> Option<String> {
    record_files(folder).ok()?.iter().find_map(|file| Some(read_header(file).ok()?.run))
}

/// What to put in NVCD_OUTPUT so that it expands to exactly `folder`.
pub fn as_template(folder: &Path) -> OsString {
    let pieces: Vec<&[u8]> =
        folder.as_os_str().as_encoded_bytes().split(|&byte| byte == b'%').collect();
    OsString::from_vec(pieces.join(&b"%%"[..]))
}

fn expand(mut rest: &[u8], variables: &Variables, number: u32) -> Result<PathBuf> {
    let fault = |what: String| {
        Error::Request(format!("{} {what}", variables::described(variables::OUTPUT)))
    };
    let mut path = Vec::new();
    loop {
        let (piece, after): (Vec<u8>, _) = match rest {
            [] => return Ok(OsString::from_vec(path).into()),
            [b'%', b'h', after @ ..] => (crate::os::host_name().into(), after),
            [b'%', b'p', after @ ..] => (std::process::id().to_string().into(), after),
            [b'%', b'i', after @ ..] => (number.to_string().into(), after),
            [b'%', b'%', after @ ..] => (b"%".into(), after),
            [b'%', b'q', b'{', after @ ..] if after.contains(&b'}') => {
                let name = after.split(|&byte| byte == b'}').next().unwrap_or_default();
                let text = String::from_utf8_lossy(name);
                let value = variables
                    .raw(&text)
                    .ok_or_else(|| fault(format!("has %q{{{text}}}, and {text} is not set")))?;
                (value.as_encoded_bytes().into(), &after[name.len() + 1..])
            }
            [b'%', ..] => {
                return Err(fault("has a % that is not one of %h, %p, %q{VAR}, %i and %%".into()));
            }
            [byte, after @ ..] => (vec![*byte], after),
        };
        path.extend(piece);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> Variables {
        let mut variables = Variables::default();
        pairs.iter().for_each(|(name, value)| variables.set(name, value));
        variables
    }

    #[test]
    fn expands_macros() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("x%-1")).unwrap();
        let template = format!("{}/%q{{A}}%%-%i", folder.path().display());
        let expanded =
            output_folder(&variables(&[("A", "x"), ("NVCD_OUTPUT", &template)])).unwrap().unwrap();
        assert_eq!(expanded, folder.path().join("x%-2"));
        assert_eq!(
            expand(as_template(&expanded).as_encoded_bytes(), &variables(&[]), 9).unwrap(),
            expanded
        );
        assert!(
            output_folder(&variables(&[("NVCD_OUTPUT", "%q{B}")]))
                .unwrap_err()
                .to_string()
                .contains("B is not set")
        );
    }

    #[test]
    fn ranks_of_one_job_agree_on_the_run() {
        let id = |rank, step, size| {
            run_id(&variables(&[
                ("SLURM_PROCID", rank),
                ("SLURM_STEP_ID", step),
                ("SLURM_STEP_NUM_TASKS", size),
            ]))
        };
        assert_eq!(id("0", "7", "2"), id("1", "7", "2"));
        assert_ne!(id("0", "7", "2"), id("0", "8", "2"));
        assert_ne!(id("0", "7", "1"), id("0", "7", "1"));
    }
}
