//! What a server answers: a whole reply, or a stream of JSON lines.

use std::fmt;
use std::time::Duration;

use http::HeaderMap;
use serde_json::Value;

use crate::wait::runtime;

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Reply {
    pub code: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub(crate) async fn read(response: reqwest::Response) -> reqwest::Result<Self> {
        let (code, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { code, headers, body: response.bytes().await?.into() })
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        parse(self.code, &self.body)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body of a reply that must be a 2xx. One that is not JSON, such as a health check's, becomes a string.
    #[track_caller]
    pub fn ok(&self) -> Value {
        match self.success() {
            Ok(body) => body,
            Err(reply) => panic!("expected success, got {reply}"),
        }
    }

    pub(crate) fn success(&self) -> Result<Value, String> {
        match self.code {
            200..300 => Ok(serde_json::from_slice(&self.body).unwrap_or_else(|_| self.text().into())),
            _ => Err(format!("{self:?}")),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.code, self.text())
    }
}

/// Yields each line as JSON until the stream ends or breaks. Panics after a minute of silence.
pub struct Watch {
    pub code: u16,
    response: Option<reqwest::Response>,
    unread: Vec<u8>,
}

impl Watch {
    pub(crate) fn new(response: reqwest::Response) -> Self {
        Self { code: response.status().as_u16(), response: Some(response), unread: Vec::new() }
    }

    pub(crate) async fn line(&mut self) -> Option<Vec<u8>> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return Some(self.unread.drain(..=end).collect());
            }
            match self.response.as_mut()?.chunk().await {
                Ok(Some(chunk)) => self.unread.extend_from_slice(&chunk),
                end => {
                    self.response = None;
                    // A refusal is one Status, perhaps with no newline. Half a line of a broken stream is nothing.
                    return Some(std::mem::take(&mut self.unread)).filter(|rest| end.is_ok() && !rest.is_empty());
                }
            }
        }
    }
}

impl Iterator for Watch {
    type Item = Value;

    #[track_caller]
    fn next(&mut self) -> Option<Value> {
        let Ok(line) = runtime().block_on(async { tokio::time::timeout(IDLE_TIMEOUT, self.line()).await }) else {
            panic!("the watch was silent for {IDLE_TIMEOUT:?}");
        };
        Some(parse(self.code, &line?))
    }
}

#[track_caller]
fn parse(code: u16, bytes: &[u8]) -> Value {
    match serde_json::from_slice(bytes) {
        Ok(value) => value,
        Err(error) => panic!("not JSON ({error}): {code} {}", String::from_utf8_lossy(bytes)),
    }
}
