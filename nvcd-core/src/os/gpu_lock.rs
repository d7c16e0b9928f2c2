//! One nvcd process for each GPU.
//!
//! The lock is the name of an abstract socket that nothing is ever sent to. Unlike a file it is
//! shared by all users, needs no folder, and goes with its process.

use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{AtomicI32, Ordering};

const FREE: i32 = -1;
static HELD: [AtomicI32; 64] = [const { AtomicI32::new(FREE) }; 64];

/// Frees the GPU when it is dropped. It is empty where the system allows no such lock.
pub struct GpuLock(Option<&'static AtomicI32>);

impl GpuLock {
    /// `None` only if another process holds it.
    pub fn take(uuid: &str) -> Option<Self> {
        let bound = SocketAddr::from_abstract_name(format!("nvcd/{uuid}"))
            .and_then(|name| UnixDatagram::bind_addr(&name));
        let socket = match bound {
            Ok(socket) => socket,
            Err(error) => return (error.kind() != ErrorKind::AddrInUse).then_some(Self(None)),
        };
        // SAFETY: it copies a live descriptor, to above those of the standard streams.
        let kept = unsafe { libc::fcntl(socket.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 3) };
        let fill = |slot: &&AtomicI32| {
            slot.compare_exchange(FREE, kept, Ordering::Relaxed, Ordering::Relaxed).is_ok()
        };
        Some(Self(HELD.iter().filter(|_| kept != FREE).find(fill)))
    }
}

impl Drop for GpuLock {
    fn drop(&mut self) {
        self.0.into_iter().for_each(release);
    }
}

/// For a forked child, which would otherwise hold its parent's locks after the parent has gone.
pub fn release_all() {
    HELD.iter().for_each(release);
}

fn release(slot: &AtomicI32) {
    let descriptor = slot.swap(FREE, Ordering::Relaxed);
    if descriptor == FREE {
        return;
    }
    // SAFETY: the name fits its buffer. The descriptor is closed only if it is still a lock.
    unsafe {
        let mut name: libc::sockaddr_un = std::mem::zeroed();
        let mut length = size_of_val(&name) as libc::socklen_t;
        libc::getsockname(descriptor, (&raw mut name).cast(), &mut length);
        if name.sun_path.iter().map(|&byte| byte as u8).take(6).eq(*b"\0nvcd/") {
            libc::close(descriptor);
        }
    }
}
