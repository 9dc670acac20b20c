//! Rows in RocksDB. It keeps no write-ahead log, because the changelog is one.

use super::Row;
use super::rows::{Edits, Order, Rows, Visit};
use crate::Error;
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompactionStyle, DBCompressionType, ErrorKind, IngestExternalFileOptions,
    LogLevel, Options, ReadOptions, SstFileWriter, UniversalCompactOptions, WriteBatch,
};
use std::fs;
use std::ops::Range;
use std::path::Path;

/// A file that has the next start rebuild the folder. Damage may show only when a row is read.
const DAMAGED: &str = "DAMAGED";

pub(crate) struct Rocks {
    db: DB,
    options: Options,
    /// For the files of a bulk load whose rows are only ever scanned.
    index_options: Options,
}

impl Rocks {
    /// A database that is damaged is emptied. The changelog has all that it held.
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let (options, mut index_options, note) = (options(true), options(false), folder.join(DAMAGED));
        index_options.set_compression_type(DBCompressionType::None);
        let start_afresh = |damage: String| {
            tracing::warn!(damage, "the state folder is damaged, and is rebuilt");
            DB::destroy(&options, folder)?;
            // If the note stays, the folder is only rebuilt once more.
            let _ = fs::remove_file(&note);
            DB::open(&options, folder)
        };
        let opened = match fs::read_to_string(&note) {
            Ok(damage) => start_afresh(damage),
            Err(_) => DB::open(&options, folder).or_else(|error| match error.kind() {
                ErrorKind::Corruption => start_afresh(error.into_string()),
                _ => Err(error),
            }),
        };
        Ok(Self {
            db: opened.map_err(|source| Error::StateFolder { path: folder.into(), source })?,
            options,
            index_options,
        })
    }

    fn failure(&self, error: rocksdb::Error) -> Error {
        if error.kind() == ErrorKind::Corruption
            && fs::write(self.db.path().join(DAMAGED), error.as_ref()).is_ok()
        {
            return Error::Damaged(error);
        }
        Error::Store(error)
    }

    /// A file for each kind of row. One that spanned kinds would overlap every other task's rows.
    fn ingest(&self, edits: &Edits) -> Result<(), rocksdb::Error> {
        let (mut rows, mut paths) = (edits.iter().peekable(), Vec::new());
        while let Some(&(first, _)) = rows.peek() {
            let prefix = &first[..super::PREFIX_BYTES];
            let name: String = prefix.iter().map(|byte| format!("{byte}-")).collect();
            let path = self.db.path().join(name + "load");
            // One that a crash left behind may be a link to a file of the database.
            let _ = fs::remove_file(&path);
            let mut file = SstFileWriter::create(if prefix[0] == Row::State as u8 {
                &self.options
            } else {
                &self.index_options
            });
            file.open(&path)?;
            while let Some((key, value)) = rows.next_if(|(key, _)| key.starts_with(prefix)) {
                match value {
                    Some(value) => file.put(key, value)?,
                    None => file.delete(key)?,
                }
            }
            file.finish()?;
            paths.push(path);
        }
        let mut moving = IngestExternalFileOptions::default();
        moving.set_move_files(true);
        if paths.is_empty() { Ok(()) } else { self.db.ingest_external_file_opts(&moving, paths) }
    }
}

impl Rows for Rocks {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.db.get(key).map_err(|error| self.failure(error))
    }

    fn scan(&self, keys: Range<Vec<u8>>, order: Order, visit: Visit<'_>) -> Result<(), Error> {
        let mut bounds = ReadOptions::default();
        bounds.set_iterate_range(keys);
        let mut rows = self.db.raw_iterator_opt(bounds);
        if order == Order::Oldest {
            rows.seek_to_first()
        } else {
            rows.seek_to_last()
        }
        while let Some((key, value)) = rows.item()
            && visit(key, value)?.is_continue()
        {
            if order == Order::Oldest { rows.next() } else { rows.prev() }
        }
        rows.status().map_err(|error| self.failure(error))
    }

    fn write(&self, edits: &Edits) -> Result<(), Error> {
        let mut batch = WriteBatch::with_capacity_bytes(edits.len_bytes() * 9 / 8);
        for (key, value) in edits.iter() {
            match value {
                Some(value) => batch.put(key, value),
                None => batch.delete(key),
            }
        }
        self.db.write_without_wal(batch).map_err(|error| self.failure(error))
    }

    fn sync(&self) -> Result<(), Error> {
        self.db.flush().map_err(|error| self.failure(error))
    }

    fn load(&self, edits: &Edits) -> Result<(), Error> {
        self.ingest(edits).map_err(|error| self.failure(error))
    }

    fn clear(&self, ranges: &[Range<Vec<u8>>]) -> Result<(), Error> {
        let mut batch = WriteBatch::default();
        ranges.iter().for_each(|keys| batch.delete_range(&keys.start, &keys.end));
        // Every read pays for a deleted range until it has left the memtable.
        self.db.write_without_wal(batch).map_err(|error| self.failure(error))?;
        self.sync()
    }
}

fn options(has_filter: bool) -> Options {
    let mut table = BlockBasedOptions::default();
    if has_filter {
        // Most reads look for a new saga's id, and find nothing. Each asks every run, so with the usual 10 bits one
        // in six would unpack a block in vain.
        table.set_bloom_filter(15.0, false);
    }
    table.set_block_size(16 << 10);
    table.set_block_cache(&Cache::new_lru_cache(4 << 20));

    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(8 << 20);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    options.set_compression_type(DBCompressionType::Lz4);
    // A negative level trades a little size for speed. The other three are RocksDB's defaults.
    options.set_compression_options(-14, -4, 0, 0);
    // Ids are random, so every new file overlaps all the others. Levels would rewrite each row twice as often as
    // merging runs of like size does.
    let mut runs = UniversalCompactOptions::default();
    runs.set_min_merge_width(6);
    runs.set_size_ratio(20);
    options.set_compaction_style(DBCompactionStyle::Universal);
    options.set_universal_compaction_options(&runs);
    options.set_level_zero_file_num_compaction_trigger(16);
    // A merge reads ahead in each of its runs.
    options.set_compaction_readahead_size(256 << 10);
    // A file's filter is built in memory.
    options.set_target_file_size_base(16 << 20);
    // A bulk load makes many small files, which are no reason to hold up writes.
    options.set_level_zero_slowdown_writes_trigger(128);
    options.set_level_zero_stop_writes_trigger(256);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(3);
    options
}
