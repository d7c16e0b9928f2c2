//! `--demo`: nvcd-run measures itself running kernels with known answers.

use crate::child::Ending;
use crate::folder::Folder;
use nvcd_core::cuda::Driver;
use nvcd_core::request::list::{self, ListEntry};
use nvcd_core::request::variables::{EVENTS, METRICS, SET, Variables};
use nvcd_core::self_test::{self, WARPS};
use nvcd_core::{Error, Result, os};
use nvcd_records::{By, Run};
use std::ffi::OsString;

const COUNTED_BY_DEFAULT: &str = "gpu__time_duration.sum,sm__inst_executed.sum";

fn region_name(ordinal: u32) -> String {
    format!("gpu{ordinal}")
}

/// Adds the warps to the request, and gives the command to run.
pub fn prepare(variables: &mut Variables) -> Result<Vec<OsString>> {
    if [EVENTS, METRICS, SET].iter().all(|name| variables.raw(name).is_none()) {
        variables.set(EVENTS, COUNTED_BY_DEFAULT);
    }
    let asked = variables.raw(METRICS).unwrap_or_default().to_owned();
    if !list::read(asked.as_encoded_bytes())?.contains(&ListEntry::Name(WARPS.into())) {
        variables.set(METRICS, [asked, WARPS.into()].join("\n".as_ref()));
    }
    let own = std::env::current_exe().map_err(Error::file("find", "nvcd-run"))?;
    Ok(vec![own.into(), "--demo-program".into()])
}

pub fn be_the_program() -> Result<Ending> {
    let driver = Driver::start()?;
    let work = move |ordinal| {
        let _region = nvcd::region(&region_name(ordinal));
        self_test::run(driver, ordinal)
    };
    let threads: Vec<_> = driver
        .devices()?
        .into_iter()
        .map(|it| std::thread::spawn(move || work(it.ordinal)))
        .collect();
    let results: Vec<Result<bool>> =
        threads.into_iter().map(|thread| thread.join().unwrap_or(Ok(false))).collect();
    if results.into_iter().collect::<Result<Vec<bool>>>()?.contains(&false) {
        os::say("the demo's kernels gave a wrong result");
        return Ok(Ending::Exited(1));
    }
    Ok(Ending::Exited(0))
}

pub fn counts_are_right(folder: &Folder) -> bool {
    let Ok(run) = Run::read(&folder.path, By::Region) else { return false };
    let mut are_right = run.tally.accounts.measured > 0 && run.is_complete();
    for device in &run.headers[0].devices {
        // A device that was filtered out has no row.
        let Some(row) = run.tally.rows().find(|row| row.region == region_name(device.ordinal))
        else {
            continue;
        };
        let steps = self_test::steps(device.ordinal);
        let expected: f64 = steps.iter().map(self_test::Step::warps).sum();
        let counted =
            row.values.iter().find(|value| value.metric == WARPS).and_then(|value| value.value);
        let verdict = match counted {
            _ if row.launches != steps.iter().map(|step| u64::from(step.launches)).sum::<u64>() => {
                "not checked, since launches were filtered out".into()
            }
            Some(counted) if counted == expected => format!("{counted} warps, as expected"),
            _ => {
                are_right = false;
                format!(
                    "WRONG: {} warps where {expected} were launched",
                    counted.map_or("no count of".into(), |it| it.to_string())
                )
            }
        };
        os::say(format_args!("GPU {} ({}): {verdict}", device.ordinal, device.name));
    }
    are_right
}
