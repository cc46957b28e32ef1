use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use crate::refusal::refuse;

/// Opens a SQLite file that several processes share, running `schema` if it is new or of an older version.
pub(crate) fn open(path: &Path, schema: &str, version: u32) -> Result<Connection> {
    let connection = Connection::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    connection.busy_timeout(Duration::from_secs(30))?;
    // Otherwise a statement that compares with a parameter is compiled again each time that it runs.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // SQLite does not wait its turn when it switches to WAL, so first users take turns here.
    let turn = fs_err::File::open(path.parent().unwrap_or(path))?.into_file();
    turn.lock()?;
    match connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? {
        older if older < version => connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;"
        ))?,
        found if found == version => {}
        newer => {
            return Err(refuse(
                format!("{} has format {newer}, and this release reads {version}", path.display()),
                "upgrade Wavelock",
            ));
        }
    }
    turn.unlock()?;
    Ok(connection)
}
