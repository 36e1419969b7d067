//! The command table. A new command is one row here and one function.

mod args;
mod client;
pub(crate) mod cursor;
mod describe;
mod reads;
mod writes;

pub(crate) use args::Args;
use assocdb::{Query, Result, Schema, Write};
pub(crate) use client::{Bar, Client};

use crate::resp::Replies;

pub(crate) struct Command {
    pub(crate) name: &'static str,
    /// Shown in errors, and the source of the arity and hints that `COMMAND` gives.
    syntax: &'static str,
    summary: &'static str,
    pub(crate) run: Run,
}

#[derive(Clone, Copy)]
pub(crate) enum Run {
    Read(fn(&mut Args, &Schema) -> Result<Query>),
    Write(fn(&mut Args, &Schema) -> Result<Write>),
    /// Replies without the store.
    Local(LocalFn),
    /// The same, and allowed while the connection is barred from other commands.
    Open(LocalFn),
}

/// Fails only before it has written anything.
pub(crate) type LocalFn = fn(&mut Args, &mut Client, &mut Replies) -> Result<()>;

macro_rules! commands {
    ($($name:literal $syntax:literal => $kind:ident($run:path), $summary:literal;)*) => {
        /// The most frequent come first, since a lookup goes down the list.
        static COMMANDS: &[Command] = &[
            $(Command { name: $name, syntax: $syntax, summary: $summary, run: Run::$kind($run) },)*
        ];
    };
}

commands! {
    "ASSOC.RANGE" "id1 atype pos limit" => Read(reads::range),
        "The edges of a list from a position, newest first";
    "OBJ.GET" "id" => Read(reads::object),
        "An object's type, version and fields";
    "ASSOC.GET" "id1 atype [id2...] [HIGH time] [LOW time]" => Read(reads::get),
        "The edges of a list to the given ids";
    "ASSOC.COUNT" "id1 atype" => Read(reads::count),
        "The exact length of a list";
    "ASSOC.TIMERANGE" "id1 atype high low limit" => Read(reads::time_range),
        "The newest edges of a list between two times";
    "ASSOC.SCAN" "atype cursor limit" => Read(reads::scan),
        "A page of every edge of a type";
    "ASSOC.ADD" "id1 atype id2 time [NX|XX|GT|GE] [FIELDS name value...]" => Write(writes::add_edge),
        "Adds or replaces an edge and its inverse";
    "ASSOC.DELETE" "id1 atype id2" => Write(writes::delete_edge),
        "Deletes an edge and its inverse";
    "ASSOC.CHANGETYPE" "id1 atype id2 newtype" => Write(writes::change_type),
        "Moves an edge to another type";
    "OBJ.ADD" "otype [ID id] [FIELDS name value...]" => Write(writes::add_object),
        "Adds an object, and returns its id";
    "OBJ.UPDATE" "id [IFVERSION version] [UNSET name]... [FIELDS name value...]"
        => Write(writes::update_object),
        "Changes some fields of an object, and returns its new version";
    "OBJ.DELETE" "id" => Write(writes::delete_object),
        "Deletes an object, but not its edges";
    "TYPE.OBJECT" "name [FIELD name kind [DEFAULT value]]..." => Write(writes::declare_object),
        "Declares or extends an object type";
    "TYPE.ASSOC" "name [INVERSE name] [LIMIT n] [FIELD name kind [DEFAULT value]]..."
        => Write(writes::declare_assoc),
        "Declares or extends an association type and its inverse";
    "TYPE.LIST" "" => Local(describe::types),
        "Every type, with its fields and settings";
    "MULTI" "" => Open(client::multi),
        "Refused, with every command up to EXEC or DISCARD: there are no transactions";
    "EXEC" "" => Open(client::exec),
        "Ends a refused MULTI, with an error";
    "DISCARD" "" => Open(client::discard),
        "Ends a refused MULTI";
    "PING" "[message]" => Local(client::ping),
        "Replies PONG, or the message";
    "ECHO" "message" => Local(client::echo),
        "Replies with the message";
    "HELLO" "[protover] [AUTH username password] [SETNAME name]" => Open(client::hello),
        "Chooses RESP2 or RESP3, and describes the server";
    "AUTH" "[username] password" => Open(client::auth),
        "Gives the server's password";
    "QUIT" "" => Open(client::quit),
        "Closes the connection";
    "SELECT" "index" => Local(client::select),
        "Accepts database 0, the only one";
    "CLIENT" "SETNAME|GETNAME|SETINFO|ID [argument...]" => Local(client::client),
        "Names or identifies the connection";
    "COMMAND" "[COUNT|INFO|DOCS] [name...]" => Local(describe::command),
        "Describes the commands";
    "CONFIG" "GET pattern..." => Local(describe::config),
        "Reads the settings that Redis tools ask for";
    "INFO" "[section...]" => Local(describe::info),
        "The server's state and counters";
}

#[inline]
pub(crate) fn find(name: &[u8]) -> Option<&'static Command> {
    let exact = COMMANDS.iter().find(|command| command.name.as_bytes() == name);
    exact.or_else(|| COMMANDS.iter().find(|command| args::is(name, command.name)))
}
