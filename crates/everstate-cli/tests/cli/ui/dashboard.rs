//! A running `everstate ui`, and a client that sends exactly what it is told to.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use crate::shell::Shell;

pub(super) struct Dashboard {
    pub(super) process: Child,
    pub(super) url: String,
    pub(super) address: String,
    pub(super) token: String,
}

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) head: String,
    pub(super) body: Vec<u8>,
}

impl Reply {
    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub(super) fn is(&self, status: u16, words: &str) {
        let text = self.text();
        assert!(self.status == status && text.contains(words), "{}: {text}", self.status);
    }
}

impl Dashboard {
    pub(super) fn start(shell: &Shell, arguments: &str) -> Self {
        let mut command = shell.command(&format!("ui {arguments}"));
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut url = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut url).unwrap();
        let url = url.trim_end();
        let Some((address, token)) = url.trim_start_matches("http://").split_once("/?token=")
        else {
            panic!("it printed {url:?}, and ended with {:?}", process.wait_with_output());
        };
        Self { url: url.into(), address: address.into(), token: token.into(), process }
    }

    /// `head` is the method and the target, and a line for each header. `ADDRESS` and `TOKEN` stand for
    /// the right ones.
    pub(super) fn send(&self, head: &str, body: &str) -> Reply {
        let head = head.replace("ADDRESS", &self.address).replace("TOKEN", &self.token);
        let (first, headers) = head.split_once('\n').unwrap();
        let (headers, size) = (headers.replace('\n', "\r\n"), body.len());
        let request = format!(
            "{first} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {size}\r\n\r\n{body}"
        );
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), Vec::new());
        // A server that refuses a request does not wait for all of it, so either may end in a reset.
        let _ = stream.write_all(request.as_bytes());
        let _ = stream.read_to_end(&mut reply);
        let end = reply.windows(4).position(|window| window == b"\r\n\r\n").expect("it answers");
        let head = String::from_utf8(reply[..end].to_vec()).unwrap();
        Reply { status: head[9..12].parse().unwrap(), head, body: reply.split_off(end + 4) }
    }

    pub(super) fn ask(&self, path: &str) -> Reply {
        let path = path.replace(' ', "%20").replace('<', "%3C").replace('>', "%3E");
        self.send(&format!("GET /TOKEN/api/{path}\nHost: ADDRESS"), "")
    }

    #[track_caller]
    pub(super) fn get(&self, path: &str) -> Value {
        let reply = self.ask(path);
        reply.is(200, "");
        reply.text().parse().unwrap()
    }

    /// The keys on the first page of a list.
    #[track_caller]
    pub(super) fn keys(&self, filters: &str) -> Vec<String> {
        column(&self.get(&format!("entities?{filters}"))["rows"], "key")
    }

    /// The JSON and the cells of a view of the map.
    #[track_caller]
    pub(super) fn view(&self, query: &str) -> (Value, Vec<u8>) {
        let reply = self.ask(&format!("map?{query}"));
        reply.is(200, "");
        let (size, rest) = reply.body.split_first_chunk().unwrap();
        let (head, cells) = rest.split_at(u32::from_le_bytes(*size) as usize);
        (serde_json::from_slice(head).unwrap(), cells.to_vec())
    }

    pub(super) fn set(&self, key: &str, entry: &str, json: &str) -> Reply {
        let head = "POST /TOKEN/api/set\nHost: ADDRESS\nContent-Type: application/json";
        self.send(head, &json!({"key": key, "entry": entry, "json": json}).to_string())
    }

    /// One value, as the text of its JSON.
    #[track_caller]
    pub(super) fn value(&self, key: &str, entry: &str) -> String {
        let entity = self.get(&format!("entity?key={key}"));
        item(&entity["entries"], "name", entry)["json"].as_str().unwrap().to_owned()
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// One property of each item of a list.
#[track_caller]
pub(super) fn column(list: &Value, property: &str) -> Vec<String> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item[property].as_str().unwrap().to_owned()).collect()
}

/// The item of a list whose property has this text.
#[track_caller]
pub(super) fn item<'a>(list: &'a Value, property: &str, text: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|item| item[property] == text);
    found.unwrap_or_else(|| panic!("no {property} is {text:?} in {list}"))
}
