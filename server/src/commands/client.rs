//! A connection's own state, and the commands that Redis clients use to set it up.

use std::sync::Arc;

use assocdb::{Result, fail, quoted};

use super::Args;
use crate::Server;
use crate::resp::Replies;

/// Bytes in a connection's name.
const NAME_BYTES: usize = 256;

pub(crate) struct Client {
    pub(crate) server: Arc<Server>,
    id: u64,
    name: Option<Vec<u8>>,
    pub(crate) authenticated: bool,
    /// Between `MULTI` and `EXEC`. Clients send the whole block before they read a reply, so refusing
    /// only `MULTI` would apply writes that the client takes to have failed.
    in_multi: bool,
    pub(crate) quitting: bool,
}

/// The class and message of the error that every ordinary command gets for now.
pub(crate) type Bar = (&'static str, &'static str);

const NO_TRANSACTIONS: &str = "MULTI is not supported, and nothing in it is run; use a plain pipeline (redis-py: transaction=False)";

impl Client {
    pub(crate) fn new(server: Arc<Server>) -> Self {
        let (id, authenticated) = (server.next_client_id(), !server.needs_password());
        Self { server, id, name: None, authenticated, in_multi: false, quitting: false }
    }

    #[inline]
    pub(crate) fn bar(&self) -> Option<Bar> {
        match (self.authenticated, self.in_multi) {
            (false, _) => Some(("NOAUTH", "authentication required; send AUTH <password>")),
            (true, true) => Some(("ERR", NO_TRANSACTIONS)),
            (true, false) => None,
        }
    }

    /// Returns whether the credentials are right, and replies if they are not.
    fn log_in(&mut self, user: &[u8], password: &[u8], out: &mut Replies) -> Result<bool> {
        if !self.server.needs_password() {
            fail!(Invalid, "this server has no password; connect without one");
        }
        let right = self.server.is_password(password) && user == b"default";
        if !right {
            out.refuse("WRONGPASS", "invalid username-password pair; the username is 'default'");
        }
        self.authenticated |= right;
        Ok(right)
    }
}

fn name(args: &mut Args) -> Result<Vec<u8>> {
    let name = args.word("name")?;
    if name.len() > NAME_BYTES {
        fail!(TooBig, "a connection's name holds at most {NAME_BYTES} bytes");
    }
    Ok(name.to_vec())
}

pub(super) fn hello(args: &mut Args, client: &mut Client, out: &mut Replies) -> Result<()> {
    let resp3 = match args.optional() {
        None => out.resp3,
        Some(b"2") => false,
        Some(b"3") => true,
        Some(other) => {
            out.refuse(
                "NOPROTO",
                &format!("protocol {} is not supported; use 2 or 3", quoted(other)),
            );
            return Ok(());
        }
    };
    let (mut credentials, mut new_name) = (None, None);
    while !args.is_empty() {
        if args.keyword("AUTH") {
            credentials = Some((args.word("username")?, args.word("password")?));
        } else if args.keyword("SETNAME") {
            new_name = Some(name(args)?);
        } else {
            return Err(args.unknown());
        }
    }
    if let Some((user, password)) = credentials
        && !client.log_in(user, password, out)?
    {
        return Ok(());
    }
    if !client.authenticated {
        out.refuse("NOAUTH", "authentication required; add AUTH default <password> to HELLO");
        return Ok(());
    }
    (client.name, out.resp3) = (new_name.or(client.name.take()), resp3);
    out.map(7);
    out.key("server").bulk("assocdb");
    out.key("version").bulk(env!("CARGO_PKG_VERSION"));
    out.key("proto").integer(if resp3 { 3 } else { 2 });
    out.key("id").integer(client.id);
    out.key("mode").bulk("standalone");
    out.key("role").bulk("master");
    out.key("modules").array(0);
    Ok(())
}

pub(super) fn auth(args: &mut Args, client: &mut Client, out: &mut Replies) -> Result<()> {
    let (user, password) = match args.remaining()[..] {
        [password] => (&b"default"[..], password),
        [user, password] => (user, password),
        // The usual error would repeat an argument, which may be the password.
        _ => return Err(args.misuse("wrong number of arguments")),
    };
    if client.log_in(user, password, out)? {
        out.status("OK");
    }
    Ok(())
}

pub(super) fn multi(_: &mut Args, client: &mut Client, _: &mut Replies) -> Result<()> {
    client.in_multi = true;
    fail!(Invalid, "{NO_TRANSACTIONS}")
}

pub(super) fn exec(_: &mut Args, client: &mut Client, out: &mut Replies) -> Result<()> {
    client.in_multi = false;
    out.refuse("EXECABORT", NO_TRANSACTIONS);
    Ok(())
}

pub(super) fn discard(_: &mut Args, client: &mut Client, out: &mut Replies) -> Result<()> {
    client.in_multi = false;
    out.status("OK");
    Ok(())
}

pub(super) fn ping(args: &mut Args, _: &mut Client, out: &mut Replies) -> Result<()> {
    let message = args.optional();
    args.finish()?;
    match message {
        Some(message) => out.bulk(message),
        None => out.status("PONG"),
    }
    Ok(())
}

pub(super) fn echo(args: &mut Args, _: &mut Client, out: &mut Replies) -> Result<()> {
    let message = args.word("message")?;
    args.finish().map(|()| out.bulk(message))
}

pub(super) fn quit(_: &mut Args, client: &mut Client, out: &mut Replies) -> Result<()> {
    client.quitting = true;
    out.status("OK");
    Ok(())
}

pub(super) fn select(args: &mut Args, _: &mut Client, out: &mut Replies) -> Result<()> {
    if args.number("index")? != 0 {
        fail!(Invalid, "there is only database 0");
    }
    args.finish().map(|()| out.status("OK"))
}

pub(super) fn client(args: &mut Args, client: &mut Client, out: &mut Replies) -> Result<()> {
    if args.keyword("SETNAME") {
        let name = name(args)?;
        args.finish()?;
        client.name = Some(name).filter(|name| !name.is_empty());
        out.status("OK");
        Ok(())
    } else if args.keyword("SETINFO") {
        args.word("attribute")?;
        args.word("value")?;
        args.finish().map(|()| out.status("OK"))
    } else if args.keyword("GETNAME") {
        args.finish().map(|()| out.bulk_or_nil(client.name.as_ref()))
    } else if args.keyword("ID") {
        args.finish().map(|()| out.integer(client.id))
    } else {
        Err(args.unknown())
    }
}
