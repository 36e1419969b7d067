//! The memory that the cache's tables live in.

use assocdb::{Class, Result};
use memmap2::MmapMut;

/// Zeroed memory that becomes resident only as it is touched.
pub(crate) fn map(bytes: usize) -> Result<MmapMut> {
    let memory = MmapMut::map_anon(bytes).map_err(|cause| {
        Class::TooBig.error(format!("cannot reserve {bytes} bytes for the cache: {cause}"))
    })?;
    // Lookups land anywhere, so small pages would cost each one a TLB miss. It is only advice.
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}

/// Spreads a hash evenly over `0..len`, using its high bits.
#[inline]
pub(crate) fn reduce(hash: u64, len: usize) -> usize {
    ((u128::from(hash) * len as u128) >> 64) as usize
}
