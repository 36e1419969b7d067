//! A client that writes to a list of its own, and remembers what the server must hold.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::common::{Client, encode};

const FAR_ENDS: u64 = 200;

/// An edge's far end, and its new time and note unless it is deleted.
type Edit = (u64, Option<(u64, String)>);

#[derive(Clone)]
pub struct Writer {
    id1: u64,
    random: Rng,
    /// The list, as far as it has been acknowledged.
    edges: BTreeMap<u64, (u64, String)>,
    /// Writes that were sent and not acknowledged. Any number of the first may have been applied.
    in_doubt: Vec<Edit>,
    pub allocated: Vec<String>,
    /// How many of those objects have been seen since.
    checked: usize,
    pub acknowledged: u64,
}

impl Writer {
    pub fn new(id1: u64, random: Rng) -> Self {
        let (edges, in_doubt, allocated, checked, acknowledged) = Default::default();
        Self { id1, random, edges, in_doubt, allocated, checked, acknowledged }
    }

    /// Sends one pipeline. An error is the first reply that was not an acknowledgement.
    pub fn write(&mut self, client: &mut Client) -> Result<(), String> {
        let (id1, random, mut wire) = (self.id1, &mut self.random, Vec::new());
        let adds_object = random.u8(..4) == 0;
        for _ in 0..random.usize(1..20) {
            let note = (0..random.usize(1..400)).map(|_| random.alphanumeric()).collect();
            let edit =
                (random.u64(..FAR_ENDS), (random.u8(..4) > 0).then(|| (random.u64(..1000), note)));
            wire.extend(encode(&match &edit {
                (id2, Some((time, note))) => {
                    format!("ASSOC.ADD {id1} follows {id2} {time} FIELDS note {note}")
                }
                (id2, None) => format!("ASSOC.DELETE {id1} follows {id2}"),
            }));
            self.in_doubt.push(edit);
        }
        if adds_object {
            wire.extend(encode("OBJ.ADD user"));
        }
        client.send(&wire).map_err(|error| error.to_string())?;

        let mut failure = None;
        for _ in 0..self.in_doubt.len() + usize::from(adds_object) {
            let reply = client.reply().map_err(|error| error.to_string())?;
            if reply.starts_with('-') {
                failure.get_or_insert(reply);
                continue;
            }
            assert_eq!(failure, None, "a write was applied after an earlier one failed");
            self.acknowledged += 1;
            if self.in_doubt.is_empty() {
                self.allocated.push(reply);
            } else {
                self.settle_first();
            }
        }
        failure.map_or(Ok(()), Err)
    }

    fn settle_first(&mut self) {
        match self.in_doubt.remove(0) {
            (id2, Some(edge)) => self.edges.insert(id2, edge),
            (id2, None) => self.edges.remove(&id2),
        };
    }

    /// Panics unless the server holds every acknowledged write, and of the others a whole first few.
    pub fn check(&mut self, client: &mut Client) {
        let id1 = self.id1;
        let found = client.call(&format!("ASSOC.RANGE {id1} follows 0 6000"));
        while found != self.expected() {
            assert!(!self.in_doubt.is_empty(), "list {id1} is not as it was acknowledged");
            self.settle_first();
        }
        self.in_doubt.clear();

        assert_eq!(
            client.call(&format!("ASSOC.COUNT {id1} follows")),
            format!(":{}", self.edges.len())
        );
        let inverses =
            client.pipeline((0..FAR_ENDS).map(|id2| format!("ASSOC.GET {id2} followed_by {id1}")));
        for (id2, inverse) in (0..).zip(inverses) {
            let edge =
                self.edges.get(&id2).map(|(time, note)| format!("[{id1} {time} [note {note}]]"));
            assert_eq!(inverse, format!("[{}]", edge.unwrap_or_default()));
        }
        let objects = client
            .pipeline(self.allocated[self.checked..].iter().map(|id| format!("OBJ.GET {id}")));
        assert!(objects.iter().all(|object| object.starts_with("[user 1")), "an object is lost");
        self.checked = self.allocated.len();
    }

    fn expected(&self) -> String {
        let mut edges: Vec<_> = self.edges.iter().collect();
        edges.sort_by_key(|(id2, (time, _))| (u64::MAX - time, **id2));
        let show =
            |(id2, (time, note)): &(&u64, &(u64, String))| format!("[{id2} {time} [note {note}]]");
        format!("[{}]", edges.iter().map(show).collect::<Vec<_>>().join(" "))
    }
}
