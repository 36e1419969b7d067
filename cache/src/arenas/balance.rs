//! Which arena gives up memory when one of them needs more.
//!
//! Every arena in use is owed a quarter of an equal share. Beyond that, an arena earns memory only by
//! showing that it would have used it: by filling an entry that it evicted a short while ago. A scan
//! never does, so it recycles its own slabs and leaves the other arenas alone.

use crate::memory;

/// One evicted key in this many is remembered, which stretches the memory of them further back.
const SAMPLE: u64 = 4;

pub(super) struct Balance {
    /// Fingerprints of recently evicted keys; a newer one overwrites an older.
    ghosts: Box<[u16]>,
    accounts: Vec<Account>,
    slabs: usize,
    slab_bytes: usize,
    /// Decisions since regrets were last halved.
    decisions: usize,
}

#[derive(Clone, Copy, Default)]
struct Account {
    /// Recent misses that more memory would have saved.
    regret: u64,
    /// The bytes of those entries, which buy slabs.
    credit_bytes: usize,
}

impl Balance {
    pub(super) fn new(bytes: usize, arenas: usize, slabs: usize, slab_bytes: usize) -> Self {
        let ghosts = vec![0; (bytes / size_of::<u16>()).max(1)].into();
        Self { ghosts, accounts: vec![Account::default(); arenas], slabs, slab_bytes, decisions: 0 }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.ghosts)
    }

    fn ghost(&mut self, hash: u64) -> Option<(&mut u16, u16)> {
        let slot = memory::reduce(hash, self.ghosts.len());
        hash.is_multiple_of(SAMPLE).then(|| (&mut self.ghosts[slot], (hash >> 8) as u16 | 1))
    }

    pub(super) fn evicted(&mut self, hash: u64) {
        if let Some((slot, fingerprint)) = self.ghost(hash) {
            *slot = fingerprint;
        }
    }

    pub(super) fn filled(&mut self, arena: usize, hash: u64, bytes: usize) {
        if let Some((slot, _)) = self.ghost(hash).filter(|(slot, wanted)| **slot == *wanted) {
            *slot = 0;
            let account = &mut self.accounts[arena];
            account.regret += 1;
            account.credit_bytes =
                (account.credit_bytes + bytes * SAMPLE as usize).min(4 * self.slab_bytes);
        }
    }

    /// The arena whose oldest slab goes so that `needy` has room, given how many slabs each holds.
    pub(super) fn victim(&mut self, needy: usize, held: impl Fn(usize) -> usize) -> usize {
        self.decisions += 1;
        if self.decisions >= self.slabs {
            self.decisions = 0;
            self.accounts.iter_mut().for_each(|account| account.regret /= 2);
        }
        let arenas = 0..self.accounts.len();
        let in_use = arenas.clone().filter(|&arena| arena == needy || held(arena) > 0).count();
        let owed = (self.slabs / (4 * in_use)).max(1);
        let donor = arenas
            .filter(|&arena| arena != needy && held(arena) > owed)
            .min_by_key(|&arena| (self.accounts[arena].regret, usize::MAX - held(arena)));
        let Some(donor) = donor else { return needy };
        if held(needy) < owed {
            return donor;
        }
        let donor_regret = self.accounts[donor].regret;
        let account = &mut self.accounts[needy];
        if account.credit_bytes < self.slab_bytes || account.regret <= donor_regret {
            return needy;
        }
        account.credit_bytes -= self.slab_bytes;
        donor
    }
}
