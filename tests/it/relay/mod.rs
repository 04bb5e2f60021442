//! The relay and rehearsals. Sockets are on loopback alone, and no test depends on how quick the machine is.

mod lines;
mod loopback;
mod reactions;

use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A datagram, and who sent it.
type Heard = (SocketAddr, Vec<u8>);

/// A server that sends each datagram back, and notes who sent what.
pub(crate) struct Echo {
    pub address: SocketAddr,
    heard: Arc<Mutex<Vec<Heard>>>,
    is_done: Arc<AtomicBool>,
}

pub(crate) fn socket() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket
        .set_read_timeout(Some(Duration::from_millis(50)))
        .unwrap();
    socket
}

impl Echo {
    /// With `is_loyal`, it answers a name, the first 8 bytes, only where that first came from, as most transports do.
    pub(crate) fn start(is_loyal: bool) -> Self {
        let socket = socket();
        let echo = Self {
            address: socket.local_addr().unwrap(),
            heard: Arc::default(),
            is_done: Arc::default(),
        };
        let (heard, is_done) = (echo.heard.clone(), echo.is_done.clone());
        std::thread::spawn(move || {
            let (mut buffer, mut first) = ([0; 4096], std::collections::HashMap::new());
            while !is_done.load(Ordering::Relaxed) {
                if let Ok((len, from)) = socket.recv_from(&mut buffer) {
                    heard.lock().unwrap().push((from, buffer[..len].to_vec()));
                    let known = *first.entry(buffer[..len.min(8)].to_vec()).or_insert(from);
                    socket
                        .send_to(&buffer[..len], if is_loyal { known } else { from })
                        .ok();
                }
            }
        });
        echo
    }

    pub(crate) fn heard(&self) -> Vec<(SocketAddr, Vec<u8>)> {
        self.heard.lock().unwrap().clone()
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        self.is_done.store(true, Ordering::Relaxed);
    }
}

/// The playtest of the tests that need one: this test program, run for this test alone.
#[test]
#[ignore = "other tests run it as their playtest"]
fn bot() {
    let Ok(port) = std::env::var("WIREGROVE_PORT") else {
        return;
    };
    let (socket, name) = (socket(), fastrand::u64(..).to_le_bytes());
    let ticks: u32 = std::env::var("BOT_TICKS").map_or(30, |it| it.parse().unwrap());
    for tick in 0..ticks {
        socket
            .send_to(
                &[&name[..], &tick.to_le_bytes(), &[7; 60]].concat(),
                format!("127.0.0.1:{port}"),
            )
            .unwrap();
        std::thread::sleep(Duration::from_millis(40));
    }
    assert!(std::env::var("BOT_FAILS").is_err());
}

fn with_bot(desk: &crate::support::Desk, words: &str) -> std::process::Command {
    let mut command = desk.command(words);
    command
        .arg("--")
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "relay::bot", "--ignored"]);
    command
}
