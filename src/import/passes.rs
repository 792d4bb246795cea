//! An import reads its file twice. The first pass finds each column's type, and all that could
//! refuse the file as a whole. Only the second stores rows.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::column_types::{CellRules, ColumnTypes, FileSurvey};
use super::columns::Subject;
use super::dry_run::DryRun;
use super::error::ImportError;
use super::file;
use super::mapping::Mapping;
use super::report::Report;
use super::row::Fallback;
use super::sink::{Chunk, Pass, Sink};
use super::source::Source;
use super::spool::Spool;
use crate::directory::{Directory, DirectoryError, OnConflict, Registered};
use crate::domain::{Invalid, PushHosts};

#[derive(Clone)]
pub struct Import {
    pub directory: Directory,
    pub hosts: Arc<PushHosts>,
    pub source: Source,
    pub fallback: Fallback,
    pub mapping: Mapping,
    pub cell_rules: CellRules,
    pub on_conflict: OnConflict,
    pub dry_run: bool,
}

/// An import whose file has passed as a whole.
pub struct CheckedImport {
    import: Import,
    spool: Spool,
    types: ColumnTypes,
    pub rows: u64,
}

impl Import {
    fn sink<'a>(&'a self, pass: Pass<'a>) -> Sink<'a> {
        Sink::new(&self.hosts, self.fallback.clone(), &self.mapping, pass)
    }

    pub async fn check(self, mut spool: Spool) -> Result<CheckedImport, ImportError> {
        let import = self.clone();
        let surveying = spawn_blocking(move || {
            let mut survey = FileSurvey::new(import.cell_rules.clone());
            let bytes = spool.read_from_start()?;
            let sink = import.sink(Pass::Survey(&mut survey));
            let rows = file::survey(import.source, bytes, sink)?;
            Ok::<_, ImportError>((spool, survey, rows))
        });
        let (spool, survey, rows) = surveying.await.map_err(|_| ImportError::stopped())??;
        let in_use = self.directory.types_of(&survey.open_names()).await?;
        Ok(CheckedImport {
            import: self,
            spool,
            types: survey.decide(&in_use)?,
            rows,
        })
    }

    /// `on_progress` is told how many rows have been dealt with.
    async fn store_all(
        &self,
        mut chunks: mpsc::Receiver<Chunk>,
        counts: &mut Report,
        mut on_progress: impl FnMut(u64),
    ) -> Result<(), DirectoryError> {
        let mut dry_run = DryRun::new(&self.directory, self.on_conflict);
        let mut rows = 0;
        while let Some(mut chunk) = chunks.recv().await {
            rows += chunk.lines.len() as u64;
            self.reject_excess_names(&mut chunk, counts).await?;
            let likely_new = counts.created > 10 * (counts.updated + counts.skipped);
            let results = if self.dry_run {
                dry_run.foresee(&chunk).await?
            } else {
                self.store(&chunk, likely_new).await?
            };
            for (line, result) in chunk.lines.into_iter().zip(results) {
                match result {
                    Ok(registered) => counts.count(line, registered),
                    Err(invalid) => counts.reject(line, invalid),
                }
            }
            on_progress(rows);
        }
        Ok(())
    }

    /// Takes out the rows that would give the app more attribute names than it may have.
    async fn reject_excess_names(
        &self,
        chunk: &mut Chunk,
        counts: &mut Report,
    ) -> Result<(), DirectoryError> {
        let mut place = 0;
        while place < chunk.lines.len() {
            match self.directory.admit_names(chunk.attributes_at(place)).await {
                Ok(()) => place += 1,
                Err(DirectoryError::Invalid(invalid)) => {
                    counts.reject(chunk.remove(place), invalid)
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn store(
        &self,
        chunk: &Chunk,
        likely_new: bool,
    ) -> Result<Vec<Result<Registered, Invalid>>, DirectoryError> {
        match self.mapping.subject {
            Subject::Subscriptions => {
                self.directory
                    .register_many(&chunk.registrations, self.on_conflict, likely_new)
                    .await
            }
            Subject::Users => Ok(self
                .directory
                .patch_users(&chunk.users, self.on_conflict)
                .await?),
        }
    }
}

impl CheckedImport {
    /// Reads on a blocking thread while the chunk before is being stored. After a failure of the
    /// store, the report says what had gone in.
    pub async fn run(self, on_progress: impl FnMut(u64)) -> (Report, Result<(), ImportError>) {
        let Self {
            import,
            mut spool,
            types,
            ..
        } = self;
        let (sender, chunks) = mpsc::channel(1);
        let reader = import.clone();
        let reading = spawn_blocking(move || {
            let deliver = &mut |chunk| sender.blocking_send(chunk).is_ok();
            match spool.read_from_start() {
                Ok(bytes) => {
                    let sink = reader.sink(Pass::Deliver(&types, deliver));
                    file::read(reader.source, bytes, sink)
                }
                Err(error) => (Report::default(), Err(error.into())),
            }
        });
        let mut counts = Report::default();
        let stored = import.store_all(chunks, &mut counts, on_progress).await;
        let (found, read) = reading
            .await
            .unwrap_or_else(|_| (Report::default(), Err(ImportError::stopped())));
        let report = counts.with_reading(found);
        let ending = stored.map_err(ImportError::from).and(read);
        (report, ending)
    }
}
