//! ncu's `--kernel-id`: `CONTEXT:STREAM:[regex:]NAME:INVOCATION`.

use super::variables::{KERNEL_ID, described};
use crate::error::{Error, Result};
use nvcd_records::Pattern;
use regex_lite::Regex;

#[derive(Clone, Debug)]
pub struct KernelId {
    pub text: String,
    pub name: Option<Pattern>,
    /// Matches the whole of a launch's number among those of its name, from 1.
    pub invocation: Option<Regex>,
}

impl KernelId {
    pub fn parse(text: &str) -> Result<Self> {
        let fault =
            |what: &str| Error::Request(format!("{} is `{text}`, {what}", described(KERNEL_ID)));
        let bad_regex = |cause: &dyn std::fmt::Display| {
            fault(&format!("which has a bad regular expression: {cause}"))
        };
        let fields = match text.splitn(3, ':').collect::<Vec<_>>()[..] {
            [context, stream, rest] => rest.rsplit_once(':').map(|it| ([context, stream], it)),
            _ => None,
        };
        let Some((place, (name, invocation))) = fields else {
            return Err(fault("and must be ::NAME:N or ::regex:PATTERN:N. NAME or N may be empty"));
        };
        if place != ["", ""] {
            return Err(fault(
                "and nvcd does not choose launches by context or stream. Leave those two fields empty: \
                 `nvcd-report --by launch --format csv` has a column for each",
            ));
        }
        let given = |field| Some(field).filter(|it: &&str| !it.is_empty());
        let whole =
            |number| Regex::new(number).and_then(|_| Regex::new(&format!("^(?:{number})$")));
        Ok(Self {
            text: text.into(),
            name: given(name).map(Pattern::parse).transpose().map_err(|it| bad_regex(&it))?,
            invocation: given(invocation).map(whole).transpose().map_err(|it| bad_regex(&it))?,
        })
    }
}
