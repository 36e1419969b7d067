//! How RocksDB is configured, with the reason for each departure from its defaults.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rocksdb::compaction_filter::Decision;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, ColumnFamilyDescriptor, DBCompressionType,
    DBRecoveryMode, InfoLogger, LogLevel, Options, SliceTransform,
};

use super::{Family, storage};
use crate::Result;
use crate::format::keys::{ListKey, NumberKey};

/// The memory that a [`super::RocksStore`] may use.
#[derive(Clone, Copy, Debug)]
pub struct RocksOptions {
    /// For data, index and filter blocks read from disk.
    pub block_cache_bytes: usize,
    /// For writes that are not in a table file yet.
    pub write_buffer_bytes: usize,
}

impl Default for RocksOptions {
    fn default() -> Self {
        Self { block_cache_bytes: 128 << 20, write_buffer_bytes: 128 << 20 }
    }
}

/// Open table files. With the server's connections, this sets the descriptor limit that it needs.
const OPEN_FILES: i32 = 512;

/// What outlives each opening of the database.
pub(super) struct Settings {
    sizes: RocksOptions,
    blocks: Cache,
    /// Compactions drop the log records that end at or before this position.
    pub(super) trimmed: Arc<AtomicU64>,
}

impl Settings {
    pub(super) fn new(sizes: RocksOptions) -> Self {
        let blocks = Cache::new_hyper_clock_cache(sizes.block_cache_bytes, 0);
        Self { sizes, blocks, trimmed: Arc::default() }
    }

    pub(super) fn database(&self) -> Result<Options> {
        // Each write-ahead log names the one before it, so that a missing one is noticed.
        let mut options = self.common(from_string("track_and_verify_wals=true")?);
        // The default mode drops everything after a damaged record, and opens as if all were well.
        options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
        Ok(options)
    }

    /// For salvage, which takes whatever is there.
    pub(super) fn lenient(&self) -> Options {
        let mut options = self.common(Options::default());
        options.set_wal_recovery_mode(DBRecoveryMode::SkipAnyCorruptedRecord);
        options
    }

    fn common(&self, mut options: Options) -> Options {
        options.set_db_write_buffer_size(self.sizes.write_buffer_bytes);
        // Bounds the replay after a crash.
        options.set_max_total_wal_size(2 * self.sizes.write_buffer_bytes as u64);
        options.set_max_open_files(OPEN_FILES);
        options.set_max_background_jobs(4);
        // There is one writer.
        options.set_allow_concurrent_memtable_write(false);
        // Spreads a table file's writeback, which would otherwise delay a commit's sync.
        options.set_bytes_per_sync(1 << 20);
        options.set_stats_dump_period_sec(0);
        options.set_info_logger(InfoLogger::new_callback_logger(LogLevel::Error, |level, line| {
            // Its dump of every option comes through whatever the level.
            if matches!(level, LogLevel::Error | LogLevel::Fatal) {
                tracing::warn!(target: "rocksdb", "{}", line.trim_end());
            }
        }));
        options
    }

    pub(super) fn families(&self) -> Result<Vec<ColumnFamilyDescriptor>> {
        let describe = |f: Family| Ok(ColumnFamilyDescriptor::new(f.name(), self.family(f)?));
        Family::ALL.into_iter().map(describe).collect()
    }

    fn family(&self, family: Family) -> Result<Options> {
        // A batch is written in key order, so each insertion starts its search where the last ended.
        let mut options = from_string("memtable_insert_with_hint_prefix_extractor=capped:0")?;
        // Inserting is quickest into a memtable that fits the processor's cache. Several are flushed
        // as one file, or compactions would cost what that saves.
        options.set_write_buffer_size(self.sizes.write_buffer_bytes / 32);
        options.set_min_write_buffer_number_to_merge(8);
        options.set_max_write_buffer_number(16);
        // Scans step over deleted rows, so a file with a long run of them is compacted at once.
        options.add_compact_on_deletion_collector_factory(20_000, 10_000, 0.0);
        options.set_compression_type(DBCompressionType::Lz4);

        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&self.blocks);
        // Otherwise index and filter blocks grow with the data, outside any bound.
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(true);
        // A whole file's filter is megabytes. Once they outgrow the cache, each read would load one.
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        table.set_pin_top_level_index_and_filter(true);
        match family {
            Family::Lists => {
                // Every read names a list, so filters hold lists and not edges.
                let prefix = SliceTransform::create_fixed_prefix(size_of::<ListKey>());
                options.set_prefix_extractor(prefix);
                options.set_memtable_prefix_bloom_ratio(0.02);
                table.set_whole_key_filtering(false);
                table.set_bloom_filter(10.0, false);
            }
            Family::Index | Family::Objects => {
                options.set_memtable_whole_key_filtering(true);
                options.set_memtable_prefix_bloom_ratio(0.02);
                table.set_bloom_filter(10.0, false);
            }
            Family::Log => {
                // A range deletion would overlap every file of the log, and rewrite them all.
                let trimmed = Arc::clone(&self.trimmed);
                options.set_compaction_filter("trim", move |_, key: &[u8], _: &[u8]| {
                    match NumberKey::parse(key) {
                        Ok(end) if end.get() <= trimmed.load(Ordering::Relaxed) => Decision::Remove,
                        _ => Decision::Keep,
                    }
                });
            }
            Family::Meta | Family::SchemaCopy => {}
        }
        options.set_block_based_table_factory(&table);
        Ok(options)
    }
}

/// Options that the crate has no setter for. This must come first: it returns a new set.
fn from_string(settings: &str) -> Result<Options> {
    Options::default().get_options_from_string(settings).map_err(storage)
}
