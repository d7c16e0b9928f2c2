//! BENCH_EVENTS=sm__warps_launched cargo run --release --example regions

use nvcd_core::cuda::Driver;

fn main() {
    let region = nvcd::region("solve");
    // Any launches will do. These are the kernels of `nvcd-run --demo`.
    let solved = Driver::start().and_then(|driver| nvcd_core::self_test::run(driver, 0));
    for value in region.finish() {
        println!("{} = {:?} {} ({:?})", value.metric, value.value, value.unit, value.quality);
    }
    println!("solved: {}", solved.unwrap_or(false));
}
