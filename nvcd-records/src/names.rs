//! Kernel names, and any text from the program, made fit to show.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Library kernels nest templates deeper than the demangler allows by default.
const MAX_DEPTH: u32 = 256;

/// The name itself if it is not a C++ symbol.
pub fn demangle(name: &str) -> String {
    let demangled = || {
        let parsing = ParseOptions::default().recursion_limit(MAX_DEPTH);
        let symbol = Symbol::new_with_options(name, &parsing).ok()?;
        symbol.demangle_with_options(&DemangleOptions::new().recursion_limit(MAX_DEPTH)).ok()
    };
    name.starts_with("_Z").then(demangled).flatten().unwrap_or_else(|| name.into())
}

/// A demangled name without return type, scope, template arguments or parameters.
pub fn function_name(demangled: &str) -> &str {
    if !demangled.ends_with(')') {
        return demangled;
    }
    let mut depth = 0;
    let mut end = None;
    for (at, letter) in demangled.char_indices().rev() {
        match (letter, end) {
            (':' | ' ', Some(end)) => return &demangled[at + 1..end],
            (_, Some(_)) => {}
            (')' | '>', None) => depth += 1,
            ('(' | '<', None) => depth -= 1,
            (_, None) if depth == 0 => end = Some(at + letter.len_utf8()),
            _ => {}
        }
    }
    &demangled[..end.unwrap_or(demangled.len())]
}

/// Escapes what would move a terminal's cursor, change its colours or reorder its text.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control()
            || matches!(letter, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
        {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe
}

/// At most `limit` characters, with the middle left out.
pub fn shorten(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.into();
    }
    let tail = limit / 3;
    let head = text.chars().take(limit.saturating_sub(tail + 1));
    head.chain(['…']).chain(text.chars().skip(length - tail)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_only_symbols() {
        assert_eq!(demangle("_Z6vecAddPdS_S_i"), "vecAdd(double*, double*, double*, int)");
        assert_eq!(demangle("i"), "i");
        assert_eq!(demangle("_Zbroken"), "_Zbroken");
    }

    #[test]
    fn finds_the_function_name() {
        assert_eq!(function_name("bump(unsigned int*)"), "bump");
        assert_eq!(
            function_name("void at::(anonymous namespace)::fill<4, F<(E)1> >(int, G<a::b>)"),
            "fill"
        );
        assert_eq!(function_name("triton_poi_fused_0"), "triton_poi_fused_0");
    }

    #[test]
    fn keeps_text_from_steering_the_terminal() {
        assert_eq!(printable("a\n\x1b[2Jé"), "a\\n\\u{1b}[2Jé");
        assert_eq!(shorten("abcdefghijkl", 9), "abcde…jkl");
    }
}
