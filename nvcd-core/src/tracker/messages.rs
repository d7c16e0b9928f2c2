//! What nvcd tells the user from inside a program. Nothing is said twice.

use super::Tracker;
use crate::error::Error;
use crate::os;
use nvcd_records::Record;
use parking_lot::Mutex;

fn is_new(message: &str) -> bool {
    static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut said = SAID.lock();
    let is_new = !said.iter().any(|known| known == message);
    said.extend(is_new.then(|| message.into()));
    is_new
}

pub fn say_once(message: String) {
    if is_new(&message) {
        os::say(message);
    }
}

/// Said, and kept in the records.
pub fn warn(message: &str) {
    if is_new(message) {
        os::say(message);
        if let Some(tracker) = Tracker::active() {
            tracker.output().write(&Record::Note(message.into()));
        }
    }
}

pub fn say_fault(error: &Error) -> bool {
    let message = format!("{error}. The program runs on unmeasured");
    is_new(&message).then(|| os::say(message)).is_some()
}

impl Tracker {
    pub(super) fn fault(&self, error: &Error) {
        if say_fault(error) {
            self.output().write(&Record::Fault(error.to_string()));
        }
    }
}
