use std::path::PathBuf;

fn main() {
    // CUPTI and the exit handlers keep pointers into the library, so it must never be unloaded.
    // Programs built for libnvcd have variables with the names of its functions, hence -Bsymbolic.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-Bsymbolic,-soname,libnvcd_hook.so");

    // libnvcd's file names, beside what cargo builds.
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    if let Some(folder) = out.ancestors().nth(3) {
        for (old, new) in [("libnvcdhook.so", "libnvcd_hook.so"), ("nvcdinfo", "nvcd-info")] {
            let _ = std::os::unix::fs::symlink(new, folder.join(old));
        }
    }
}
