//! The count cache: list lengths in 8-way buckets, with no pointers.
//!
//! A bucket is 112 bytes of entries, most recently used first: 14 bytes for a count (atype, id1,
//! count) and 10 for an empty list, so it holds 8 to 11. Keys are whole, never fingerprints.
//!
//! A lookup must not write to the bucket, since readers share it. It sets the entry's bit in a word
//! outside the bucket instead, and the next insertion slides the marked entries to the front before
//! the last one falls off.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use assocdb::{AssocType, Id, List, Result, limits};
use foldhash::quality::RandomState;
use memmap2::MmapMut;
use smallvec::SmallVec;

use crate::memory;

const KEY_BYTES: usize = 10;
const ENTRY_BYTES: usize = KEY_BYTES + size_of::<u32>();
const BUCKET_BYTES: usize = 8 * ENTRY_BYTES;
const MAX_WAYS: usize = BUCKET_BYTES / KEY_BYTES;
/// Set in an entry's atype if the list is empty, and no count follows. An atype of 0 ends a bucket.
const EMPTY: u16 = 1 << 15;

const _: () = assert!(ENTRY_BYTES == 14 && MAX_WAYS <= 16 && limits::TYPES < EMPTY as usize);

type Bucket = [u8; BUCKET_BYTES];

/// The lengths of recently used lists, in a fixed amount of memory.
pub struct CountCache {
    buckets: MmapMut,
    /// For each bucket, the ways that were read since it was last reordered.
    marks: Box<[AtomicU16]>,
    hasher: RandomState,
    len: usize,
}

#[derive(Clone, Copy)]
struct Entry {
    list: List,
    count: u32,
    marked: bool,
}

impl CountCache {
    /// A cache that takes at most `bytes`, but has at least one bucket.
    pub fn new(bytes: usize) -> Result<Self> {
        let buckets = (bytes / (BUCKET_BYTES + size_of::<AtomicU16>())).max(1);
        Ok(Self {
            buckets: memory::map(buckets * BUCKET_BYTES)?,
            marks: (0..buckets).map(|_| AtomicU16::new(0)).collect(),
            hasher: RandomState::default(),
            len: 0,
        })
    }

    /// How many lists it knows the length of.
    pub fn entries(&self) -> usize {
        self.len
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.buckets.len() + size_of_val(&*self.marks)
    }

    /// The length of a list, which counts as a use of it.
    #[inline]
    pub fn get(&self, list: List) -> Option<u64> {
        self.read(list, true)
    }

    #[inline]
    pub(crate) fn read(&self, list: List, mark: bool) -> Option<u64> {
        let index = self.index(list);
        let marks = self.marks[index].load(Relaxed);
        let (way, (_, count)) = decode(self.bucket(index)).enumerate().find(|e| e.1.0 == list)?;
        if mark && marks & (1 << way) == 0 {
            self.marks[index].fetch_or(1 << way, Relaxed);
        }
        Some(count.into())
    }

    /// Loads the memory that a lookup will read, and returns a meaningless digest of it.
    #[inline]
    pub(crate) fn touch(&self, list: List) -> u8 {
        let index = self.index(list);
        let bucket = self.bucket(index);
        bucket[0] ^ bucket[BUCKET_BYTES / 2] ^ self.marks[index].load(Relaxed) as u8
    }

    /// Remembers the length of a list, as the most recently used of its bucket. A length that does
    /// not fit 32 bits is forgotten instead.
    pub fn insert(&mut self, list: List, count: u64) {
        self.rewrite(list, |entries| {
            entries.retain(|entry| entry.list != list);
            entries.sort_by_key(|entry| !entry.marked);
            entries.iter_mut().for_each(|entry| entry.marked = false);
            if let Ok(count) = count.try_into() {
                entries.insert(0, Entry { list, count, marked: false });
            }
        });
    }

    /// Changes the length of a list if it is known. That is not a use of it.
    pub fn update(&mut self, list: List, count: u64) {
        if self.read(list, false).is_some() {
            self.rewrite(list, |entries| {
                entries.retain(|e| e.list != list || count.try_into().map(|n| e.count = n).is_ok());
            });
        }
    }

    /// Forgets everything.
    pub fn clear(&mut self) {
        self.buckets.fill(0);
        self.marks.fill_with(AtomicU16::default);
        self.len = 0;
    }

    /// Panics unless every entry is in its own bucket, once, and they add up to [`Self::entries`].
    pub fn check(&self) {
        let mut found = 0;
        for index in 0..self.marks.len() {
            let lists: Vec<_> = decode(self.bucket(index)).map(|(list, _)| list).collect();
            for (way, list) in lists.iter().enumerate() {
                assert_eq!(self.index(*list), index, "{list:?} is in another's bucket");
                assert!(!lists[..way].contains(list), "{list:?} is there twice");
            }
            assert_eq!(self.marks[index].load(Relaxed) >> lists.len(), 0, "a vacant way is marked");
            found += lists.len();
        }
        assert_eq!(found, self.len);
    }

    #[inline]
    fn index(&self, list: List) -> usize {
        memory::reduce(self.hasher.hash_one(list), self.marks.len())
    }

    #[inline]
    fn bucket(&self, index: usize) -> &Bucket {
        &self.buckets.as_chunks().0[index]
    }

    /// Edits the entries of `list`'s bucket, and writes back as many as fit.
    fn rewrite(&mut self, list: List, edit: impl FnOnce(&mut SmallVec<[Entry; MAX_WAYS + 1]>)) {
        let index = self.index(list);
        let marks = std::mem::take(self.marks[index].get_mut());
        let mut entries: SmallVec<_> = (decode(self.bucket(index)).enumerate())
            .map(|(way, (list, count))| Entry { list, count, marked: marks & (1 << way) != 0 })
            .collect();
        self.len -= entries.len();
        edit(&mut entries);

        let mut rest = &mut self.buckets[index * BUCKET_BYTES..][..BUCKET_BYTES];
        for (way, Entry { list, count, marked }) in entries.into_iter().enumerate() {
            let (flag, size) = if count == 0 { (EMPTY, KEY_BYTES) } else { (0, ENTRY_BYTES) };
            if size > rest.len() {
                break;
            }
            rest[..2].copy_from_slice(&(list.atype.0 | flag).to_le_bytes());
            rest[2..KEY_BYTES].copy_from_slice(&list.id1.0.to_le_bytes());
            rest[KEY_BYTES..size].copy_from_slice(&count.to_le_bytes()[..size - KEY_BYTES]);
            rest = &mut rest[size..];
            *self.marks[index].get_mut() |= u16::from(marked) << way;
            self.len += 1;
        }
        rest.fill(0);
    }
}

#[inline]
fn decode(bucket: &Bucket) -> impl Iterator<Item = (List, u32)> {
    let mut rest = &bucket[..];
    std::iter::from_fn(move || {
        let tag = u16::from_le_bytes(take(&mut rest)?);
        let list = List::new(Id(u64::from_le_bytes(take(&mut rest)?)), AssocType(tag & !EMPTY));
        match tag {
            0 => None,
            EMPTY.. => Some((list, 0)),
            _ => Some((list, u32::from_le_bytes(take(&mut rest)?))),
        }
    })
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::*;

    fn list(id1: u64) -> List {
        List::new(Id(id1), AssocType(1))
    }

    #[test]
    fn a_bucket_holds_eight_counts_or_eleven_empty_lists() {
        for (count, ways) in [(7, 8), (0, 11)] {
            let mut cache = CountCache::new(0).unwrap();
            (0..20).for_each(|id| cache.insert(list(id), count));
            let kept: Vec<_> = (0..20).filter(|&id| cache.get(list(id)) == Some(count)).collect();
            assert_eq!(kept, (20 - ways..20).collect::<Vec<_>>());
        }
    }

    #[test]
    fn an_entry_that_is_read_outlives_newer_ones_that_are_not() {
        let mut cache = CountCache::new(0).unwrap();
        cache.insert(list(0), 5);
        for id in 1..100 {
            cache.insert(list(id), 5);
            assert_eq!(cache.get(list(0)), Some(5));
        }
        assert_eq!(cache.get(list(90)), None);
    }

    proptest! {
        #[test]
        fn a_count_is_the_latest_or_is_missing(
            budget in 114..1000usize,
            steps in prop::collection::vec((0..3u8, 0..40u64, 1..3u16, 0..4usize), 0..400),
        ) {
            let (mut cache, mut latest) = (CountCache::new(budget).unwrap(), HashMap::new());
            for (action, id1, atype, count) in steps {
                let list = List::new(Id(id1.wrapping_sub(3)), AssocType(atype));
                let count = [0, 9, u32::MAX.into(), 1 << 32][count];
                match action {
                    0 => cache.insert(list, count),
                    1 => cache.update(list, count),
                    _ => {}
                }
                if action < 2 {
                    latest.insert(list, count);
                }
                let found = cache.get(list);
                prop_assert!(found.is_none() || found == latest.get(&list).copied());
                prop_assert!(action != 0 || found.is_some() == (count < 1 << 32));
                cache.check();
            }
            prop_assert!(cache.bytes() <= budget);
        }
    }
}
