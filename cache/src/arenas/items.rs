//! Items in one stretch of memory, addressed by offset, and the hash index that finds them.
//!
//! The index is an array of chain heads; each item's header holds the link to the next. Where items
//! are put is the caller's business.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use assocdb::{AssocType, Id, List, Result};
use foldhash::quality::RandomState;
use memmap2::MmapMut;
use smallvec::SmallVec;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::key::Key;
use crate::memory;

/// No item is smaller, so one mark for this many bytes gives each item its own.
const MIN_ITEM_BYTES: usize = 32;
/// Item memory for each chain head.
const BYTES_PER_CHAIN: usize = 128;
/// How many lookups are prepared together. About this many loads can be under way at once.
pub(crate) const TOUCHED_KEYS: usize = 32;
const HEADER_BYTES: usize = size_of::<Header>();
/// The most that an item's header and key take.
pub(super) const MAX_OVERHEAD_BYTES: usize = HEADER_BYTES + size_of::<Id>();

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    /// The next item of the chain: its offset in units, plus one. 0 ends the chain.
    next: U32,
    /// The item's size.
    units: U16,
    /// How many bytes at its end the body does not use.
    spare: U16,
    kind: u8,
    atype: U16,
    id: U64,
    // A point's id2 follows, and then the body.
}

const _: () = assert!(HEADER_BYTES == 19);

const DEAD: u8 = 0;
const OBJECT: u8 = 1;
const PREFIX: u8 = 2;
const POINT: u8 = 3;

pub(super) struct Items {
    memory: MmapMut,
    chains: MmapMut,
    /// A bit for each item that was read since it was last cleared. Readers share the items, so this
    /// is all that they write.
    marks: Box<[AtomicU64]>,
    /// Offsets and sizes are multiples of `1 << unit_bits`, so that a link fits 32 bits.
    unit_bits: u32,
    hasher: RandomState,
}

impl Items {
    /// The most item memory that fits in `budget` together with its index and marks.
    pub(super) fn memory_within(budget: usize) -> usize {
        const BLOCK: usize = 64 * MIN_ITEM_BYTES;
        budget / (BLOCK + BLOCK / BYTES_PER_CHAIN * size_of::<U32>() + size_of::<u64>()) * BLOCK
    }

    pub(super) fn new(bytes: usize) -> Result<Self> {
        Ok(Self {
            memory: memory::map(bytes)?,
            chains: memory::map(bytes / BYTES_PER_CHAIN * size_of::<U32>())?,
            marks: (0..bytes.div_ceil(64 * MIN_ITEM_BYTES)).map(|_| AtomicU64::new(0)).collect(),
            unit_bits: (bytes.ilog2() + 1).saturating_sub(32).max(3),
            hasher: RandomState::default(),
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.memory.len() + self.chains.len() + size_of_val(&*self.marks)
    }

    pub(super) fn clear(&mut self) {
        self.chains.fill(0);
    }

    #[inline]
    pub(super) fn hash(&self, key: Key) -> u64 {
        self.hasher.hash_one(key)
    }

    /// The size of an item with this key and room for a body of `bytes`.
    pub(super) fn size_for(&self, key: Key, bytes: usize) -> usize {
        let key_bytes = if matches!(key, Key::Point(..)) { size_of::<Id>() } else { 0 };
        (HEADER_BYTES + key_bytes + bytes).max(MIN_ITEM_BYTES).next_multiple_of(1 << self.unit_bits)
    }

    #[inline]
    pub(super) fn find(&self, key: Key) -> Option<usize> {
        self.chain(self.chain_of(key)).find(|&at| self.key(at) == Some(key))
    }

    /// Loads the memory that lookups of `keys` will most likely read. Each step is done for every key
    /// before the next, so that the processor waits for all their cache lines at once.
    #[inline]
    pub(super) fn touch(&self, keys: impl Iterator<Item = Key>) {
        let chains: SmallVec<[usize; TOUCHED_KEYS]> = keys.map(|key| self.chain_of(key)).collect();
        let firsts: SmallVec<[u32; TOUCHED_KEYS]> =
            chains.iter().map(|&chain| u32::from_le_bytes(self.heads()[chain])).collect();
        let lines = |link: u32| {
            let at = (link.saturating_sub(1) as usize) << self.unit_bits;
            let byte = |offset| self.memory.get(at + offset).copied().unwrap_or(0);
            byte(0) ^ byte(64) ^ byte(128) ^ self.marks[mark_of(at).0].load(Relaxed) as u8
        };
        std::hint::black_box(firsts.into_iter().fold(0, |digest, link| digest ^ lines(link)));
    }

    /// The key of the item at `at`, unless it was removed.
    #[inline]
    pub(super) fn key(&self, at: usize) -> Option<Key> {
        let header = self.header(at);
        let list = List::new(Id(header.id.get()), AssocType(header.atype.get()));
        Some(match header.kind {
            OBJECT => Key::Object(list.id1),
            PREFIX => Key::Prefix(list),
            POINT => {
                let id2 = self.memory[at + HEADER_BYTES..].first_chunk()?;
                Key::Point(list, Id(u64::from_le_bytes(*id2)))
            }
            _ => return None,
        })
    }

    #[inline]
    pub(super) fn size(&self, at: usize) -> usize {
        usize::from(self.header(at).units.get()) << self.unit_bits
    }

    #[inline]
    pub(super) fn body(&self, at: usize) -> &[u8] {
        let Range { start, end } = self.room(at);
        &self.memory[start..end - usize::from(self.header(at).spare.get())]
    }

    /// Lets `edit` change a body within its item. It gets the room and the body's size, and returns
    /// the new size or declines. An item that is left mostly unused is cut down.
    pub(super) fn edit(
        &mut self,
        at: usize,
        edit: impl FnOnce(&mut [u8], usize) -> Option<usize>,
    ) -> bool {
        let (room, size) = (self.room(at), self.body(at).len());
        let Some(size) = edit(&mut self.memory[room.clone()], size) else { return false };
        let mut spare = room.len() - size;
        if spare > usize::from(u16::MAX) {
            // What is cut off becomes a dead item, so that the slab can still be walked.
            let units = ((spare - MIN_ITEM_BYTES) >> self.unit_bits) as u16;
            let cut = usize::from(units) << self.unit_bits;
            let dead = self.header_mut(room.end - cut);
            (dead.units, dead.kind) = (units.into(), DEAD);
            self.header_mut(at).units -= units;
            spare -= cut;
        }
        self.header_mut(at).spare.set(spare as u16);
        true
    }

    /// Writes an item of `size` bytes, unmarked, and links it. The key must not be present.
    pub(super) fn insert(&mut self, at: usize, size: usize, key: Key, body: &[u8]) {
        let (kind, list) = match key {
            Key::Object(id) => (OBJECT, List::new(id, AssocType(0))),
            Key::Count(_) => unreachable!("counts have a cache of their own"),
            Key::Prefix(list) => (PREFIX, list),
            Key::Point(list, id2) => {
                self.memory[at + HEADER_BYTES..][..8].copy_from_slice(&id2.0.to_le_bytes());
                (POINT, list)
            }
        };
        let chain = self.chain_of(key);
        *self.header_mut(at) = Header {
            next: self.heads()[chain].into(),
            units: ((size >> self.unit_bits) as u16).into(),
            spare: 0.into(),
            kind,
            atype: list.atype.0.into(),
            id: list.id1.0.into(),
        };
        self.set_head(chain, self.link(at));
        self.edit(at, |room, _| overwrite(room, body));
        self.take_mark(at);
    }

    /// Unlinks an item. Its bytes stay where they are, as a dead item.
    pub(super) fn remove(&mut self, at: usize, key: Key) {
        self.redirect(at, key, self.header(at).next);
        self.header_mut(at).kind = DEAD;
        self.take_mark(at);
    }

    /// Moves an item to `to`, where it is unmarked. The two places may overlap.
    pub(super) fn relocate(&mut self, at: usize, key: Key, to: usize) {
        let size = self.size(at);
        self.redirect(at, key, self.link(to));
        self.memory.copy_within(at..at + size, to);
        self.take_mark(to);
    }

    #[inline]
    pub(super) fn mark(&self, at: usize) {
        let (word, bit) = mark_of(at);
        if self.marks[word].load(Relaxed) & bit == 0 {
            self.marks[word].fetch_or(bit, Relaxed);
        }
    }

    pub(super) fn take_mark(&mut self, at: usize) -> bool {
        let (word, bit) = mark_of(at);
        let word = self.marks[word].get_mut();
        std::mem::replace(word, *word & !bit) & bit != 0
    }

    /// About how many items are marked in a stretch of memory.
    pub(super) fn marks_within(&self, memory: Range<usize>) -> u32 {
        let words = &self.marks[mark_of(memory.start).0..=mark_of(memory.end - 1).0];
        words.iter().map(|word| word.load(Relaxed).count_ones()).sum()
    }

    /// The offset of every linked item.
    pub(super) fn linked(&self) -> impl Iterator<Item = usize> {
        (0..self.heads().len()).flat_map(|chain| self.chain(chain))
    }

    /// Points the link that leads to the item at `at` somewhere else.
    fn redirect(&mut self, at: usize, key: Key, to: U32) {
        let chain = self.chain_of(key);
        match self.chain(chain).take_while(|&other| other != at).last() {
            Some(previous) => self.header_mut(previous).next = to,
            None => self.set_head(chain, to),
        }
    }

    #[inline]
    fn chain(&self, chain: usize) -> impl Iterator<Item = usize> {
        let follow = |link: U32| Some((link.get().checked_sub(1)? as usize) << self.unit_bits);
        let first = follow(self.heads()[chain].into());
        std::iter::successors(first, move |&at| follow(self.header(at).next))
    }

    #[inline]
    fn chain_of(&self, key: Key) -> usize {
        memory::reduce(self.hash(key), self.heads().len())
    }

    #[inline]
    fn heads(&self) -> &[[u8; 4]] {
        self.chains.as_chunks().0
    }

    fn set_head(&mut self, chain: usize, link: U32) {
        self.chains.as_chunks_mut().0[chain] = link.to_bytes();
    }

    fn link(&self, at: usize) -> U32 {
        U32::new((at >> self.unit_bits) as u32 + 1)
    }

    #[inline]
    fn room(&self, at: usize) -> Range<usize> {
        let overhead =
            if self.header(at).kind == POINT { MAX_OVERHEAD_BYTES } else { HEADER_BYTES };
        at + overhead..at + self.size(at)
    }

    #[inline]
    fn header(&self, at: usize) -> &Header {
        Header::ref_from_prefix(&self.memory[at..]).expect("an item lies within the memory").0
    }

    fn header_mut(&mut self, at: usize) -> &mut Header {
        Header::mut_from_prefix(&mut self.memory[at..]).expect("an item lies within the memory").0
    }
}

/// The edit that replaces a body, if the new one fits.
pub(super) fn overwrite(room: &mut [u8], body: &[u8]) -> Option<usize> {
    room.get_mut(..body.len())?.copy_from_slice(body);
    Some(body.len())
}

#[inline]
fn mark_of(at: usize) -> (usize, u64) {
    let index = at / MIN_ITEM_BYTES;
    (index / 64, 1 << (index % 64))
}
