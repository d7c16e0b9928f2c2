fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-Bsymbolic,-soname,libcuda.so.1");
}
