//! Shows how far packing has come, once it has taken long enough to matter.

use crate::os;
use parking_lot::Mutex;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

pub struct Progress {
    command: &'static str,
    is_terminal: bool,
    state: Mutex<State>,
}

struct State {
    placed: usize,
    shown: Instant,
    has_shown: bool,
}

impl Progress {
    pub fn on_stderr(command: &'static str) -> Self {
        let state = State { placed: 0, shown: Instant::now(), has_shown: false }.into();
        Self { command, is_terminal: std::io::stderr().is_terminal(), state }
    }

    pub fn advance(&self, more: usize, of: usize) {
        let mut state = self.state.lock();
        state.placed += more;
        let (placed, is_done) = (state.placed, state.placed >= of);
        let pause = Duration::from_millis(if self.is_terminal { 250 } else { 2000 });
        if state.shown.elapsed() >= pause || (is_done && state.has_shown) {
            let end = if self.is_terminal && !is_done { '\r' } else { '\n' };
            os::to_stderr(&format!("{}: packed {placed} of {of} counters{end}", self.command));
            (state.shown, state.has_shown) = (Instant::now(), true);
        }
        if is_done {
            (state.placed, state.has_shown) = (0, false);
        }
    }
}
