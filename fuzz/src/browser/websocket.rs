//! A WebSocket. The first part of the input is the HTTP request.
//!
//! Each other part is a frame's first byte and its payload, or else [`RAW`] and bytes to send as they are.

use std::{
    collections::VecDeque,
    io::{ErrorKind, Read, Write},
    mem,
    net::{Shutdown, SocketAddr, TcpStream},
    sync::Mutex,
    time::Duration,
};

use socket2::{Domain, Socket, Type};

use super::{KEY, PATH, Server, Stage, Visit, find};
use crate::{Target, parts};

pub const TARGET: Target = Target { run: |input| _ = run(input), seeds, heap_mib: 32 };

const RAW: u8 = 0xff;

/// A port that is used again within a millisecond has its connection delayed.
const PORTS: usize = 128;

/// Twice the time that a server gives a handshake.
const PATIENCE: Duration = Duration::from_secs(10);

fn run(input: &[u8]) -> Visit {
    let (mut server, mut parts) = (Server::lock(), parts::split(input));
    let request = server.with_key(parts.next().unwrap_or_default());
    let (mut stream, mut response) = (connect(server.address()), Vec::new());
    _ = stream.write_all(&request);
    // A server refuses frames that come before its response.
    if is_whole(&request) && receive(&mut stream, &mut response) > 0 {
        _ = stream.write_all(&Vec::from_iter(parts.map(frame)).concat());
    }
    _ = stream.shutdown(Shutdown::Write);
    while receive(&mut stream, &mut response) > 0 {}

    if response.starts_with(b"HTTP/1.1 101") {
        assert!(find(&request, format!("{PATH}?{}", server.query).as_bytes()).is_some());
        assert_eq!(server.poll(), Stage::Ended);
    } else {
        assert_eq!(server.poll(), Stage::Unheard);
    }
    mem::take(&mut server.visit)
}

/// Connects from a few ports in turn, if the system allows that. Otherwise the connections that have ended would
/// take up all of the machine's ports.
fn connect(server: SocketAddr) -> TcpStream {
    static USED: Mutex<VecDeque<u16>> = Mutex::new(VecDeque::new());
    let mut used = USED.lock().unwrap();
    let oldest = if used.len() < PORTS { None } else { used.pop_front() };
    let from = |port| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::new(server.ip(), port).into())?;
        socket.connect(&server.into()).map(|()| TcpStream::from(socket))
    };
    let stream = from(oldest.unwrap_or(0)).or_else(|_| from(0)).unwrap();
    used.push_back(stream.local_addr().unwrap().port());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// Whether a request has the empty line that ends it, so that a server does not wait for more.
fn is_whole(request: &[u8]) -> bool {
    let lines = request.split_inclusive(|&byte| byte == b'\n');
    let is_empty = |line: &&[u8]| matches!(*line, b"\n" | b"\r\n");
    lines.skip_while(is_empty).any(|line| is_empty(&line))
}

/// Returns how many bytes have come, which is 0 once the server has closed the connection.
fn receive(stream: &mut TcpStream, response: &mut Vec<u8>) -> usize {
    let mut buffer = [0; 1024];
    let size = loop {
        match stream.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::ConnectionReset => break 0,
            outcome => break outcome.expect("a server answers or hangs up"),
        }
    };
    response.extend_from_slice(&buffer[..size]);
    size
}

/// Gives a part its length, and a mask of zeros.
fn frame(part: &[u8]) -> Vec<u8> {
    match *part {
        [] => Vec::new(),
        [RAW, ref bytes @ ..] => bytes.to_vec(),
        [first, ref payload @ ..] => {
            let length: &[u8] = match (payload.len() as u16).to_be_bytes() {
                [0, short @ ..126] => &[0x80 | short],
                [high, low] => &[0x80 | 126, high, low],
            };
            [&[first], length, &[0; 4], payload].concat()
        }
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let request = format!(
        "GET {PATH}?{KEY} HTTP/1.1\r\nHost: localhost:7777\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"
    );
    let traffic: [&[u8]; 8] = [
        request.as_bytes(),
        b"\x82\x00a message",
        b"\x82\x01a datagram",
        b"\x89a ping",
        b"\x02\x00a message in",
        b"\x80 two frames",
        b"\x82\x03",
        b"\xff\x82\x81\x01\x01\x01\x01\x05",
    ];
    let endings: [&[u8]; 2] = [b"\x82\x02left: bye", b"\x88\x03\xe9"];
    let seed = |ending| [&traffic[..], &[ending]].concat().into_iter().map(<[u8]>::to_vec);
    let seeds = endings.map(|ending| parts::join(&Vec::from_iter(seed(ending))));
    for seed in &seeds {
        assert_eq!(run(seed), Visit { stage: Stage::Ended, messages: 2, datagrams: 1 });
    }
    seeds.into()
}
