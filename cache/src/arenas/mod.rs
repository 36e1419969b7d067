//! Slab arenas: a map from keys to bytes, partitioned by type, in a fixed amount of memory.
//!
//! Memory is cut into equal slabs. An arena is a queue of slabs, and appends items of any size to
//! its newest. To make room, an arena's oldest slab is cleaned: items that were read since they were
//! put there move to the newest slab, and the rest are evicted. A slab that ends up empty can go to
//! any arena, and [`balance`] decides whose is cleaned.
//!
//! There are no size classes, as there are in the paper. Each class of each arena would pin a slab
//! of its own, and rounding items up to their class would waste a share of every one.

mod balance;
mod items;

use std::collections::VecDeque;

use assocdb::Result;
use balance::Balance;
use items::Items;
pub(crate) use items::TOUCHED_KEYS;

use crate::key::Key;

/// Cleaning a slab holds up every reader, so slabs stay small even in a large cache.
const MAX_SLAB_BYTES: usize = 512 << 10;
const MIN_SLAB_BYTES: usize = 1 << 10;
/// After cleaning this many slabs without making room, a cold one loses every item.
const GENTLE_CLEANINGS: usize = 8;

pub(crate) struct Arenas {
    items: Items,
    balance: Balance,
    slab_bytes: usize,
    /// How many bytes of each slab are taken, by items dead or alive.
    filled: Vec<u32>,
    /// Each arena's slabs, oldest first. Type `n` lives in arena `n` modulo their number.
    arenas: Vec<VecDeque<u32>>,
    free: Vec<u32>,
    len: usize,
    evictions: u64,
}

impl Arenas {
    pub(crate) fn new(budget: usize) -> Result<Self> {
        let slab_bytes = (1 << (budget / 64).ilog2()).clamp(MIN_SLAB_BYTES, MAX_SLAB_BYTES);
        let ghost_bytes = budget / 256;
        let slabs = Items::memory_within(budget - ghost_bytes) / slab_bytes;
        let arenas = (slabs / 4).clamp(1, 256);
        Ok(Self {
            items: Items::new(slabs * slab_bytes)?,
            balance: Balance::new(ghost_bytes, arenas, slabs, slab_bytes),
            slab_bytes,
            filled: vec![0; slabs],
            arenas: vec![VecDeque::new(); arenas],
            free: (0..slabs as u32).rev().collect(),
            len: 0,
            evictions: 0,
        })
    }

    /// The largest body that [`Self::put`] takes.
    pub(crate) fn max_body_bytes(&self) -> usize {
        self.slab_bytes / 2 - items::MAX_OVERHEAD_BYTES
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn evictions(&self) -> u64 {
        self.evictions
    }

    /// All the memory that the arenas may touch.
    pub(crate) fn bytes(&self) -> usize {
        self.items.bytes() + self.balance.bytes()
    }

    /// The memory of the slabs that belong to an arena.
    pub(crate) fn slab_bytes_in_use(&self) -> usize {
        (self.filled.len() - self.free.len()) * self.slab_bytes
    }

    /// An entry's body. With `mark`, the entry is spared at its next cleaning.
    #[inline]
    pub(crate) fn get(&self, key: Key, mark: bool) -> Option<&[u8]> {
        let at = self.items.find(key)?;
        if mark {
            self.items.mark(at);
        }
        Some(self.items.body(at))
    }

    /// Prepares for lookups of up to [`TOUCHED_KEYS`] keys.
    #[inline]
    pub(crate) fn touch(&self, keys: impl Iterator<Item = Key>) {
        self.items.touch(keys);
    }

    /// Changes an entry in place; see [`Items::edit`]. Returns `None` if there is no such entry, and
    /// otherwise whether `edit` went ahead.
    pub(crate) fn edit(
        &mut self,
        key: Key,
        edit: impl FnOnce(&mut [u8], usize) -> Option<usize>,
    ) -> Option<bool> {
        self.items.find(key).map(|at| self.items.edit(at, edit))
    }

    /// Sets an entry of the type numbered `owner`, with room to grow by up to `spare` bytes.
    pub(crate) fn put(&mut self, key: Key, owner: u16, body: &[u8], spare: usize) {
        assert!(body.len() <= self.max_body_bytes(), "{key:?} is too large for a slab");
        let arena = usize::from(owner) % self.arenas.len();
        let size = self.items.size_for(key, (body.len() + spare).min(self.max_body_bytes()));
        let mut marked = false;
        if let Some(old) = self.items.find(key) {
            if self.items.edit(old, |room, _| items::overwrite(room, body)) {
                return;
            }
            marked = self.items.take_mark(old);
            self.remove(key);
        } else {
            self.balance.filled(arena, self.items.hash(key), size);
        }
        let at = self.allocate(arena, size);
        self.items.insert(at, size, key, body);
        self.len += 1;
        if marked {
            self.items.mark(at);
        }
    }

    /// Removes an entry, and returns whether it was there.
    pub(crate) fn remove(&mut self, key: Key) -> bool {
        let Some(at) = self.items.find(key) else { return false };
        self.items.remove(at, key);
        self.len -= 1;
        true
    }

    pub(crate) fn clear(&mut self) {
        self.items.clear();
        self.arenas.iter_mut().for_each(|arena| self.free.extend(arena.drain(..)));
        self.filled.fill(0);
        self.len = 0;
    }

    fn allocate(&mut self, arena: usize, size: usize) -> usize {
        let (mut victim, mut cleanings) = (None, 0);
        loop {
            if let Some(at) = self.append(arena, size) {
                return at;
            }
            if let Some(slab) = self.free.pop() {
                self.arenas[arena].push_back(slab);
                continue;
            }
            let held = |arena: usize| self.arenas[arena].len();
            let victim = *victim.get_or_insert_with(|| self.balance.victim(arena, held));
            let gently = cleanings < GENTLE_CLEANINGS;
            self.clean(victim, if gently { 0 } else { self.coldest(victim) }, gently);
            cleanings += 1;
        }
    }

    /// Takes `size` bytes of the arena's newest slab, if it has them.
    fn append(&mut self, arena: usize, size: usize) -> Option<usize> {
        let slab = *self.arenas[arena].back()? as usize;
        let filled = self.filled[slab] as usize;
        (filled + size <= self.slab_bytes).then(|| {
            self.filled[slab] += size as u32;
            slab * self.slab_bytes + filled
        })
    }

    /// Where in its queue is the arena's slab with the fewest marks, of a sample. The slabs that
    /// were just cleaned are left out: they have no marks, but hold only items that had them.
    fn coldest(&self, arena: usize) -> usize {
        let slabs = &self.arenas[arena];
        let older = slabs.len().saturating_sub(GENTLE_CLEANINGS + 1);
        let marks = |&index: &usize| {
            let start = slabs[index] as usize * self.slab_bytes;
            self.items.marks_within(start..start + self.slab_bytes)
        };
        (0..older).step_by(older / 32 + 1).min_by_key(marks).unwrap_or(0)
    }

    /// Empties one slab of an arena. If the items that are spared overflow the newest slab, this one
    /// becomes the newest, and the rest of them slide to its start.
    fn clean(&mut self, arena: usize, index: usize, gently: bool) {
        let slab = self.arenas[arena].remove(index).expect("a victim holds a slab");
        let mut at = slab as usize * self.slab_bytes;
        let end = at + std::mem::take(&mut self.filled[slab as usize]) as usize;
        while at < end {
            let size = self.items.size(at);
            match self.items.key(at) {
                Some(key) if gently && self.items.take_mark(at) => {
                    let to = self.append(arena, size).or_else(|| {
                        self.arenas[arena].push_back(slab);
                        self.append(arena, size)
                    });
                    self.items.relocate(at, key, to.expect("the item came out of that slab"));
                }
                Some(key) => {
                    self.items.remove(at, key);
                    self.balance.evicted(self.items.hash(key));
                    self.len -= 1;
                    self.evictions += 1;
                }
                None => {}
            }
            at += size;
        }
        if self.filled[slab as usize] == 0 {
            self.free.push(slab);
        }
    }

    /// Panics unless each slab has one owner, and the index holds exactly the slabs' live items.
    pub(crate) fn check(&self) {
        let mut slabs: Vec<_> = self.arenas.iter().flatten().chain(&self.free).copied().collect();
        slabs.sort_unstable();
        assert!(slabs.into_iter().eq(0..self.filled.len() as u32), "a slab is lost or shared");
        assert!(self.free.iter().all(|&slab| self.filled[slab as usize] == 0));

        let mut live = Vec::new();
        for (slab, &filled) in self.filled.iter().enumerate() {
            assert!(filled as usize <= self.slab_bytes);
            let (mut at, end) = (slab * self.slab_bytes, slab * self.slab_bytes + filled as usize);
            while at < end {
                if let Some(key) = self.items.key(at) {
                    assert_eq!(self.items.find(key), Some(at), "{key:?} is not indexed, or twice");
                    live.push(at);
                }
                at += self.items.size(at);
            }
            assert_eq!(at, end, "an item runs past the end of slab {slab}");
        }
        let mut linked: Vec<_> = self.items.linked().collect();
        linked.sort_unstable();
        assert_eq!(linked, live, "the index holds an item that is in no slab");
        assert_eq!(live.len(), self.len);
    }
}

#[cfg(test)]
mod tests;
