//! The driver's own work in loading modules and functions.

use crate::kernel::Function;
use crate::machine::Context;
use crate::range::{self, Takes};
use crate::{Status, execution, settings};
use nvcd_sys::{self as sys, CUfunction};
use std::sync::atomic::Ordering;
use std::time::Duration;

const LOADER_WARPS: u64 = 5;

/// The loader's stream is the driver's own and is never blocked, so it runs here and now.
pub fn load(function: &Function, context: &Context) -> Status {
    context.health()?;
    if !function.is_loaded.swap(true, Ordering::SeqCst) {
        if settings::has_quirk("slow_loading") {
            std::thread::sleep(Duration::from_secs(1));
        }
        let work = execution::run_hidden(context, LOADER_WARPS);
        if range::takes(context) != Takes::Nothing {
            range::add_auto_range(context, work);
        }
    }
    Ok(())
}

pub fn load_module(context: &Context) -> Status {
    if settings::has_quirk("busy_loader") {
        execution::run_hidden(context, LOADER_WARPS);
    }
    Ok(())
}

exports! {
    fn cuFuncIsLoaded(state: &mut u32, function: CUfunction) {
        let is_loaded = Function::from(function)?.is_loaded.load(Ordering::SeqCst);
        *state = if is_loaded { sys::CU_FUNCTION_LOADING_STATE_LOADED } else { sys::CU_FUNCTION_LOADING_STATE_UNLOADED };
        Ok(())
    }

    fn cuFuncLoad(function: CUfunction) {
        Function::from(function).and_then(|it| load(it, it.context))
    }
}
