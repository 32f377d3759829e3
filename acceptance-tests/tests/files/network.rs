//! What lies between the provider and an `sshd`.

use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use super::*;

/// A SOCKS5 proxy that leads each `host:port` of `map` to a local port, and refuses all others.
/// It reports each login and host.
pub fn socks5_proxy(map: &[(&str, u16)]) -> (String, mpsc::Receiver<String>) {
    let map: Vec<(String, u16)> = map
        .iter()
        .map(|(at, port)| (at.to_string(), *port))
        .collect();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (report, reports) = mpsc::channel();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let take = |length: usize| {
                let mut bytes = vec![0; length];
                (&client).read_exact(&mut bytes).unwrap();
                bytes
            };
            let counted_after = |skipped: usize| {
                String::from_utf8(take(take(skipped + 1)[skipped].into())).unwrap()
            };
            let reply = |bytes: &[u8]| (&client).write_all(bytes).unwrap();
            counted_after(1);
            reply(&[5, 2]);
            let (user, password) = (counted_after(1), counted_after(0));
            reply(&[1, 0]);
            let host = match take(4)[3] {
                1 => take(4)
                    .iter()
                    .map(u8::to_string)
                    .collect::<Vec<_>>()
                    .join("."),
                _ => counted_after(0),
            };
            let target = format!("{host}:{}", u16::from_be_bytes(take(2).try_into().unwrap()));
            let found = map.iter().find(|(at, _)| *at == target);
            reply(&[
                5,
                if found.is_some() { 0 } else { 5 },
                0,
                1,
                0,
                0,
                0,
                0,
                0,
                0,
            ]);
            let _ = report.send(format!("{user}:{password}@{host}"));
            if let Some((_, port)) = found {
                join(client, *port, usize::MAX, Loss::Closes);
            }
        }
    });
    (address, reports)
}

#[derive(Clone, Copy)]
pub enum Loss {
    Closes,
    FallsSilent,
}

/// A port that leads to `port`, until a connection has carried a mebibyte.
pub fn failing_link(port: u16, loss: Loss) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            join(client, port, 1 << 20, loss);
        }
    });
    own
}

fn join(client: TcpStream, port: u16, allowance: usize, loss: Loss) {
    let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let carried = Arc::new(AtomicUsize::new(0));
    for (mut from, mut to) in [
        (client.try_clone().unwrap(), server.try_clone().unwrap()),
        (server, client),
    ] {
        let carried = carried.clone();
        to.set_nodelay(true).unwrap();
        thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let is_spent = carried.fetch_add(length, Ordering::Relaxed) > allowance;
                if is_spent && matches!(loss, Loss::FallsSilent) {
                    // Both sockets stay open for as long as the tests run.
                    return std::mem::forget((from, to));
                }
                if is_spent || to.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
        });
    }
}
