//! What `--nvtx-include` and `--nvtx-exclude` take: ncu's syntax, or a region's pattern.

use nvcd_records::{Pattern, PatternError};
use regex_lite::Regex;

const REGEX: &str = "regex:";

/// One of the regions around a launch.
#[derive(Clone, Copy)]
pub struct OpenRange<'a> {
    pub name: &'a str,
    /// Empty for NVTX's default domain, and for regions that are not NVTX's.
    pub domain: &'a str,
    /// False for a start/end range, which is on no stack.
    pub is_pushed: bool,
}

impl OpenRange<'_> {
    /// The filter that names it.
    pub fn spelled(&self) -> String {
        let at = if self.domain.is_empty() { "" } else { "@" };
        format!("{}{at}{}{}", self.domain, self.name, if self.is_pushed { "/" } else { "" })
    }
}

/// A text can have both readings, since names may hold any of ncu's marks. Either may match.
#[derive(Clone, Debug)]
pub struct NvtxFilter {
    pub text: String,
    pattern: Option<Pattern>,
    expression: Option<Expression>,
}

#[derive(Clone, Debug)]
struct Expression {
    domain: Option<Name>,
    ranges: Ranges,
}

#[derive(Clone, Debug)]
enum Ranges {
    /// Start/end ranges that must all be open.
    Started(Vec<Name>),
    /// What a domain's whole stack must be, from the bottom.
    Pushed(Vec<Step>),
}

#[derive(Clone, Debug)]
enum Step {
    Named(Name),
    AnyOne,
    AnyNumber,
}

#[derive(Clone, Debug)]
enum Name {
    Exact(String),
    /// It may match any part of a name.
    Like(Regex),
}

impl NvtxFilter {
    pub fn parse(text: &str) -> Result<Self, PatternError> {
        let (pattern, regex) = (Pattern::parse(text), text.strip_prefix(REGEX));
        // In `regex:[ab]` the brackets are a class.
        let is_class = pattern.is_ok()
            && regex.is_some_and(|it| it.starts_with('[') && !it.contains(['/', '@']));
        let expression = Expression::parse(regex.unwrap_or(text), regex.is_some());
        let expression = expression.filter(|_| !is_class);
        let pattern = match expression {
            None => Some(pattern?),
            // As a pattern it would match any path that only has such a stretch in it.
            Some(_) if regex.is_some_and(|it| ends_with_mark(it, "/")) => None,
            Some(_) => pattern.ok(),
        };
        Ok(Self { text: text.into(), pattern, expression })
    }

    /// `path` has the names of `ranges`. Both run from the outermost in.
    pub fn covers(&self, path: &[&str], ranges: &[OpenRange]) -> bool {
        self.pattern.as_ref().is_some_and(|it| it.covers(path))
            || self.expression.as_ref().is_some_and(|it| it.holds(ranges))
    }
}

impl Expression {
    fn parse(text: &str, is_regex: bool) -> Option<Self> {
        let name = |text: &str| Name::parse(text, is_regex);
        let (domain, rest) = match split(text, '@', false)[..] {
            [rest] => (None, rest),
            [domain, rest] => (Some(name(domain)?), rest),
            _ => return None,
        };
        // A slash beside a bracket at either end makes the bracket a part of the regex.
        let (is_bottom, rest) = match rest.strip_prefix('[') {
            Some(rest) => (true, rest),
            None if is_regex && rest.starts_with("/[") => (false, &rest[1..]),
            None => (false, rest),
        };
        let (is_top, rest) = match ends_with_mark(rest, "]") {
            true if is_regex && ends_with_mark(rest, "/]") => {
                (false, format!("{}]", &rest[..rest.len() - 2]))
            }
            true => (true, rest[..rest.len() - 1].into()),
            false => (false, rest.into()),
        };
        let mut parts = split(&rest, '/', is_regex);
        if parts.len() == 1 && !is_bottom && !is_top {
            let names = split(&rest, ',', is_regex).into_iter().map(name);
            return Some(Self { domain, ranges: Ranges::Started(names.collect::<Option<_>>()?) });
        }
        parts.pop_if(|last| last.is_empty());
        let step = |part| match part {
            "*" => Some(Step::AnyNumber),
            "+" => Some(Step::AnyOne),
            _ => name(part).map(Step::Named),
        };
        let steps: Vec<Step> = parts.into_iter().map(step).collect::<Option<_>>()?;
        let slack = |is_fixed: bool| (!is_fixed).then_some(Step::AnyNumber);
        let steps = slack(is_bottom).into_iter().chain(steps).chain(slack(is_top));
        Some(Self { domain, ranges: Ranges::Pushed(steps.collect()) })
    }

    fn holds(&self, ranges: &[OpenRange]) -> bool {
        let is_meant = |domain: &str| match &self.domain {
            Some(name) => !domain.is_empty() && name.matches(domain),
            None => domain.is_empty(),
        };
        let mut domains: Vec<&str> = ranges.iter().map(|it| it.domain).collect();
        domains.sort_unstable();
        domains.dedup();
        domains.into_iter().filter(|domain| is_meant(domain)).any(|domain| {
            let open = |is_pushed| -> Vec<&str> {
                let own =
                    ranges.iter().filter(|it| it.domain == domain && it.is_pushed == is_pushed);
                own.map(|it| it.name).collect()
            };
            match &self.ranges {
                Ranges::Pushed(steps) => is_stack(steps, &open(true)),
                Ranges::Started(names) => {
                    let open = open(false);
                    names.iter().all(|name| open.iter().any(|it| name.matches(it)))
                }
            }
        })
    }
}

fn is_stack(steps: &[Step], stack: &[&str]) -> bool {
    // Whether the steps so far can take up exactly the first N ranges.
    let mut reaches: Vec<bool> = (0..=stack.len()).map(|taken| taken == 0).collect();
    for step in steps {
        let first = reaches.iter().position(|&it| it).unwrap_or(usize::MAX);
        let goes_on = |taken: usize| match step {
            Step::AnyNumber => taken >= first,
            _ if taken == 0 || !reaches[taken - 1] => false,
            Step::AnyOne => true,
            Step::Named(name) => name.matches(stack[taken - 1]),
        };
        reaches = (0..=stack.len()).map(goes_on).collect();
    }
    !stack.is_empty() && reaches[stack.len()]
}

impl Name {
    fn parse(text: &str, is_regex: bool) -> Option<Self> {
        if text.is_empty() {
            return None;
        }
        if is_regex {
            return Regex::new(text).ok().map(Self::Like);
        }
        let mut letters = text.chars();
        let unescaped =
            || letters.next().and_then(|it| if it == '\\' { letters.next() } else { Some(it) });
        Some(Self::Exact(std::iter::from_fn(unescaped).collect()))
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == name,
            Self::Like(regex) => regex.is_match(name),
        }
    }
}

/// Whether `text` ends with `mark`, and no backslash escapes that.
fn ends_with_mark(text: &str, mark: &str) -> bool {
    text.strip_suffix(mark).is_some_and(|it| (it.len() - it.trim_end_matches('\\').len()) % 2 == 0)
}

/// At each `mark` that is not escaped, nor with `skips_brackets` in a regex's class or count.
fn split(text: &str, mark: char, skips_brackets: bool) -> Vec<&str> {
    let (mut is_escaped, mut closer) = (false, None);
    let is_mark = |letter| {
        match letter {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            _ if closer.is_some() => closer = closer.filter(|&it| it != letter),
            '[' if skips_brackets => closer = Some(']'),
            '{' if skips_brackets => closer = Some('}'),
            _ => return letter == mark,
        }
        false
    };
    text.split(is_mark).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word of `open` is a range: `[DOMAIN@]NAME`, with a `!` first for a start/end range.
    fn covers(filter: &str, open: &str) -> bool {
        let ranges = Vec::from_iter(open.split_whitespace().map(|word| {
            let plain = word.trim_start_matches('!');
            let (domain, name) = plain.split_once('@').unwrap_or(("", plain));
            OpenRange { name, domain, is_pushed: plain == word }
        }));
        let path = Vec::from_iter(ranges.iter().map(|it| it.name));
        NvtxFilter::parse(filter).unwrap().covers(&path, &ranges)
    }

    fn check(cases: &[(&str, &[&str], &[&str])]) {
        for (filter, within, outside) in cases {
            within.iter().for_each(|open| assert!(covers(filter, open), "{filter} in {open}"));
            outside.iter().for_each(|open| assert!(!covers(filter, open), "{filter} in {open}"));
        }
    }

    #[test]
    fn a_stack_is_matched_step_by_step() {
        check(&[
            ("a/b", &["a b", "x a b y", "a d@x b", "a !x b"], &["a x b", "b a", ""]),
            ("a/*/b", &["a b", "a x y b z"], &["b a", "a"]),
            ("a/+/b", &["a x b", "a a x b"], &["a b", "a x y b"]),
            ("[a", &["a", "a x", "!x a"], &["x a", "!a"]),
            ("a]", &["a", "x a", "a d@x"], &["a x"]),
            ("[a/*/b]", &["a b", "a b b"], &["a b x", "x a b"]),
            (r"a\[0\]\/x/", &["a[0]/x"], &["a[0] x"]),
        ]);
    }

    #[test]
    fn domains_and_start_end_ranges() {
        check(&[
            ("d@a/", &["d@a", "x d@a y"], &["a", "e@a", "!d@a"]),
            ("d@[a/b]", &["x d@a y d@b z"], &["d@a b"]),
            ("d@a", &["!d@a"], &["d@a", "!a"]),
            ("a,b", &["!a !b", "!b x !a"], &["!a", "!a b", "!a !d@b"]),
        ]);
    }

    #[test]
    fn each_regex_is_of_one_name() {
        check(&[
            ("regex:step.*/", &["step1", "x step y", "mystep x"], &["!step", ""]),
            ("regex:^step$/", &["x step y"], &["mystep", "step1"]),
            ("regex:[de]@r[0-9]{1,2}/", &["d@r1", "e@r12"], &["r1", "f@r1", "d@r"]),
            ("regex:[0-9]d@/[0-9]a,c[0-9/]", &["!1d@2a !1d@c3"], &["!1d@2a", "!1d@2a !2d@c3"]),
            ("regex:[a.*/+/b[^/]]", &["a1 x b2"], &["x a1 x b2", "a1 x b2 x"]),
        ]);
        assert!(NvtxFilter::parse("regex:(/").is_err());
    }

    #[test]
    fn a_regions_pattern_keeps_its_meaning() {
        check(&[
            ("a", &["a", "!a", "d@a x"], &["ab"]),
            ("a/", &["a", "!a", "d@a x"], &["ab"]),
            ("f(x,y)[0]", &["f(x,y)[0]"], &["f"]),
            ("regex:tep[0-9]", &["step1 x"], &["step"]),
            ("regex:[^a]", &["b"], &["a"]),
            ("regex:^a/b$", &["a b", "!a b"], &["a"]),
        ]);
    }
}
