//! Builds the hook for a release of nvcd-run to carry. Other builds find it beside themselves.

use std::env::var;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(var("OUT_DIR")?);
    let embedded = out.join("embedded-hook");
    println!("cargo::rerun-if-changed=build.rs");
    if var("CARGO_FEATURE_EMBEDDED_HOOK").is_err() || var("PROFILE")? != "release" {
        return Ok(std::fs::write(embedded, [])?);
    }
    for input in ["nvcd-hook", "nvcd-core", "nvcd-records", "nvcd-sys", "Cargo.toml", "Cargo.lock"]
    {
        println!("cargo::rerun-if-changed=../{input}");
    }
    // The outer cargo holds the lock on its own target folder.
    let (target, folder) = (var("TARGET")?, out.join("target"));
    let mut cargo = Command::new(var("CARGO")?);
    cargo.args([
        "build",
        "--release",
        "--manifest-path",
        "../nvcd-hook/Cargo.toml",
        "--target",
        &target,
    ]);
    cargo
        .arg("--target-dir")
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    if !cargo.status()?.success() {
        return Err("the hook did not build".into());
    }
    std::fs::copy(folder.join(target).join("release/libnvcd_hook.so"), embedded)?;
    Ok(())
}
