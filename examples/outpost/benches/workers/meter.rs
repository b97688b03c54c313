//! What a database is asked to do: its processor time, and what passes a relay in front of it.

use std::{
    fs,
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use everstate_test_postgres::Server;

/// The unit of the times in `/proc/PID/stat`.
const JIFFY: Duration = Duration::from_millis(10);

/// Of all the server's processes, in the kernel too, with those that have ended.
pub(crate) fn processor_time(database: &Server) -> Duration {
    let lock = fs::read_to_string(database.folder().join("data/postmaster.pid")).unwrap();
    let server = lock.lines().next().unwrap();
    let mut total = Duration::ZERO;
    for folder in fs::read_dir("/proc").unwrap().flatten() {
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap_or_default();
        let stat = read("stat");
        let fields = Vec::from_iter(stat.rsplit(')').next().unwrap_or_default().split_whitespace());
        if folder.file_name() == server {
            total += JIFFY * fields[13..15].iter().map(|text| text.parse::<u32>().unwrap()).sum();
        }
        if folder.file_name() == server || fields.get(1) == Some(&server) {
            let nanoseconds =
                read("schedstat").split(' ').next().and_then(|text| text.parse().ok());
            total += Duration::from_nanos(nanoseconds.unwrap_or(0));
        }
    }
    total
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Traffic {
    /// Those that are open.
    pub(crate) connections: usize,
    pub(crate) statements: usize,
    pub(crate) bytes_in: usize,
    pub(crate) bytes_out: usize,
}

/// It passes connections without TLS, for as long as this process lasts.
pub(crate) struct Relay {
    pub(crate) url: String,
    traffic: Arc<Mutex<Traffic>>,
}

impl Relay {
    pub(crate) fn start(database: &Server) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), database.port());
        let own = listener.local_addr().unwrap().to_string();
        let url = database.url().replace(&format!("127.0.0.1:{port}"), &own);
        let traffic = Arc::new(Mutex::new(Traffic::default()));
        let shared = traffic.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
                let copies = [&client, &server].map(|stream| stream.try_clone().unwrap());
                let (inward, outward) = (shared.clone(), shared.clone());
                thread::spawn(move || {
                    inward.lock().unwrap().connections += 1;
                    pass(&client, &server, |bytes| inward.lock().unwrap().bytes_in += bytes.len());
                    inward.lock().unwrap().connections -= 1;
                });
                thread::spawn(move || {
                    let mut unread = Vec::new();
                    pass(&copies[1], &copies[0], |bytes| {
                        unread.extend_from_slice(bytes);
                        let mut traffic = outward.lock().unwrap();
                        traffic.bytes_out += bytes.len();
                        traffic.statements += take_completions(&mut unread);
                    });
                });
            }
        });
        Self { url, traffic }
    }

    pub(crate) fn traffic(&self) -> Traffic {
        *self.traffic.lock().unwrap()
    }
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, mut count: impl FnMut(&[u8])) {
    let _ = to.set_nodelay(true);
    let mut buffer = vec![0; 1 << 16];
    while let Ok(size @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..size]).is_ok()
    {
        count(&buffer[..size]);
    }
    let _ = to.shutdown(Shutdown::Write);
}

/// Drops the server's messages that are whole, and counts those that say a statement is complete.
fn take_completions(bytes: &mut Vec<u8>) -> usize {
    let (mut start, mut count) = (0, 0);
    while let Some(&[tag, a, b, c, d]) = bytes[start..].first_chunk()
        && let end = start + 1 + u32::from_be_bytes([a, b, c, d]) as usize
        && end <= bytes.len()
    {
        (start, count) = (end, count + usize::from(tag == b'C'));
    }
    bytes.drain(..start);
    count
}
