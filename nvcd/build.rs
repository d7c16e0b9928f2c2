fn main() {
    // CUPTI and the exit handlers keep pointers into the library, so it must never be unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-soname,libnvcd.so");
}
