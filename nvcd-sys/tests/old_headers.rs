//! The bindings come from CUPTI 13's headers. What the legacy engine uses must lie the same way in
//! older ones, so each offset, size and constant is given to a C compiler to check against those.

use nvcd_sys::*;
use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

macro_rules! layouts {
    ($($name:ident { $($field:ident),* })*) => {
        [$($(format!("offsetof({}, {}) == {}", stringify!($name), stringify!($field), offset_of!($name, $field)),)*)*]
    };
}

macro_rules! sizes {
    ($($name:ident),*) => { [$(format!("sizeof({}) == {}", stringify!($name), size_of::<$name>())),*] };
}

fn fetched(package: &str) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/fetch-nvidia");
    let output = Command::new(script).arg(package).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    format!("{}/include", String::from_utf8(output.stdout).unwrap().trim())
}

/// Every constant of the Event and Metric API that these headers have too, and every status.
fn constants(headers: &str) -> Vec<String> {
    let known: String = ["events", "metrics", "result"]
        .map(|it| std::fs::read_to_string(format!("{headers}/cupti_{it}.h")).unwrap())
        .concat();
    let known: Vec<&str> = known.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
    let definitions = include_str!("../src/generated/cupti.rs").split("pub const ").skip(1);
    let check = |definition: &str| {
        let (name, rest) = definition.split_once(':')?;
        let value = rest.split_once('=')?.1.split_once(';')?.0;
        known.contains(&name).then(|| format!("{name} == {}", value.trim()))
    };
    definitions.filter_map(check).collect()
}

#[test]
fn the_layouts_are_those_of_cupti_11_and_12() {
    let layouts = layouts! {
        CUpti_EventGroupSet { numEventGroups, eventGroups }
        CUpti_EventGroupSets { numSets, sets }
        CUpti_CallbackData { callbackSite, functionParams, functionReturnValue, symbolName, context, contextUid, correlationId }
        CUpti_ResourceData { context, resourceDescriptor }
        CUpti_ActivityKernel9 { kind, start, end, correlationId, gridX, blockZ }
    };
    let sizes = sizes!(
        CUpti_EventGroupSet,
        CUpti_EventGroupSets,
        CUpti_MetricValue,
        CUpti_EventID,
        CUpti_MetricID,
        CUpti_EventGroup
    );
    for package in ["cupti11", "cupti12"] {
        let headers = fetched(package);
        let constants = constants(&headers);
        assert!(constants.len() > 80);
        // CUPTI 10 writes the fourth version of a kernel's record, and 11.8 the eighth.
        let older = |version| layouts.iter().map(move |it| it.replace("Kernel9", version));
        let checks = older("Kernel4").chain(older("Kernel8")).chain(sizes.clone()).chain(constants);
        let source: String =
            checks.map(|check| format!("_Static_assert({check}, \"{check}\");\n")).collect();

        let mut compiler = Command::new("cc");
        compiler.args([
            "-xc",
            "-fsyntax-only",
            "-w",
            "-I",
            &headers,
            "-I",
            &fetched("headers"),
            "-",
        ]);
        let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
        let includes = "#include <stddef.h>\n#include <cupti_activity.h>\n";
        write!(compiler.stdin.take().unwrap(), "{includes}{source}").unwrap();
        assert!(compiler.wait().unwrap().success(), "{package}");
    }
}
