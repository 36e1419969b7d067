//! Talking to a running server.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use redis::{Cmd, ConnectionLike, RedisError, Value};

use super::password::Password;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Remote(Box<redis::Connection>);

impl Remote {
    pub fn connect(address: &str, password: &Password) -> Result<Self> {
        let connection = redis::Client::open(format!("redis://{address}"))
            .and_then(|client| client.get_connection_with_timeout(CONNECT_TIMEOUT));
        let connection =
            connection.map_err(|cause| anyhow!("cannot reach a server at {address}: {cause}"));
        let mut remote = Self(connection?.into());
        let mut hello = redis::cmd("HELLO");
        hello.arg(3);
        if let Some(password) = password.read()? {
            hello.arg("AUTH").arg("default").arg(password);
        }
        match remote.call(&hello) {
            Err(refusal) if refusal.to_string().starts_with("NOAUTH") => Err(anyhow!(
                "{address} needs a password: give --password-file, or set ASSOCDB_PASSWORD"
            )),
            reply => reply.map(|_| remote),
        }
    }

    pub fn call(&mut self, command: &Cmd) -> Result<Value> {
        self.0.req_command(command).and_then(Value::extract_error).map_err(explain)
    }

    /// Sends the commands together, and fails if any of them does.
    pub fn call_all(&mut self, commands: &[Cmd]) -> Result<Vec<Value>> {
        let mut packed = Vec::new();
        commands.iter().for_each(|command| command.write_packed_command(&mut packed));
        let replies = self.0.req_packed_commands(&packed, 0, commands.len()).map_err(explain)?;
        replies.into_iter().map(|reply| reply.extract_error().map_err(explain)).collect()
    }
}

/// A server's error as it was sent, or why none came.
fn explain(error: RedisError) -> anyhow::Error {
    match (error.code(), error.detail()) {
        (Some(class), Some(message)) => anyhow!("{class} {message}"),
        _ => anyhow!("the connection to the server failed: {error}"),
    }
}

/// Converts part of a reply.
pub fn parse<T: redis::FromRedisValue>(value: Value) -> Result<T> {
    redis::from_redis_value(value).context("the server's reply has an unexpected shape")
}
