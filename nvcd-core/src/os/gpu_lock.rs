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

/// False only if another process holds it.
pub fn lock_gpu(uuid: &str) -> bool {
    let bound = SocketAddr::from_abstract_name(format!("nvcd/{uuid}"))
        .and_then(|name| UnixDatagram::bind_addr(&name));
    let socket = match bound {
        Ok(socket) => socket,
        Err(error) => return error.kind() != ErrorKind::AddrInUse,
    };
    // SAFETY: it copies a live descriptor, to above those of the standard streams.
    let kept = unsafe { libc::fcntl(socket.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 3) };
    HELD.iter().any(|slot| {
        slot.compare_exchange(FREE, kept, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    });
    true
}

/// Safe after a fork, whose child would otherwise hold its parent's locks after the parent has gone.
pub fn unlock_gpus() {
    for descriptor in
        HELD.iter().map(|slot| slot.swap(FREE, Ordering::Relaxed)).filter(|&it| it != FREE)
    {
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
}
