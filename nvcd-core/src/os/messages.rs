//! What nvcd tells the user from inside a program. Nothing is said twice.

use super::streams::say;
use parking_lot::Mutex;

static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());
static UNRECORDED_WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Says whether the message was new.
pub fn say_once(message: &str) -> bool {
    let mut said = SAID.lock();
    if said.iter().any(|known| known == message) {
        return false;
    }
    said.push(message.into());
    drop(said);
    say(message);
    true
}

/// Like [`say_once`], and keeps the message for the records.
pub fn warn(message: &str) {
    if say_once(message) {
        UNRECORDED_WARNINGS.lock().push(message.into());
    }
}

pub fn take_warnings() -> Vec<String> {
    std::mem::take(&mut UNRECORDED_WARNINGS.lock())
}
