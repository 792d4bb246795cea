//! Rewrites the shared statements for PostgreSQL. `sql/connection.rs` says how they are written.

/// Rewrites a statement that runs once.
pub fn single(sql: &str) -> String {
    rewrite(sql, "$")
}

/// Rewrites a statement about one row into one for `width` arrays, with an element for each row.
/// The last column of a query's result is the position of the elements that found the row.
pub fn for_each(sql: &str, width: usize) -> String {
    let given = given(width);
    let sql = rewrite(sql, "given.v");
    if let Some((insert, rest)) = sql.split_once("VALUES (") {
        let (values, on_conflict) = rest.split_once(')').unwrap_or((rest, ""));
        return format!("{insert}SELECT {values} FROM {given}{on_conflict}");
    }
    if sql.starts_with("SELECT") {
        // A fence keeps the query from being merged into a join, so it runs once for each element.
        let has_fence = sql.contains(" LIMIT ") || sql.ends_with("FOR UPDATE");
        let fence = if has_fence { "" } else { " OFFSET 0" };
        return format!("SELECT found.*, given.nth FROM {given}, LATERAL ({sql}{fence}) AS found");
    }
    let joining = if sql.starts_with("UPDATE") {
        "FROM"
    } else {
        "USING"
    };
    sql.replacen(" WHERE ", &format!(" {joining} {given} WHERE "), 1)
}

/// An `INSERT` cannot return a position, so its rows are recognised by this many of their columns.
pub const TELLING_COLUMNS: usize = 3;

/// Returns the clause by which a statement from `for_each` tells which rows it has changed.
pub fn returning(sql: &str) -> String {
    if !is_insert(sql) {
        return " RETURNING given.nth".into();
    }
    let columns = sql.split(['(', ')']).nth(1).unwrap_or_default();
    let telling: Vec<_> = columns.split(',').take(TELLING_COLUMNS).collect();
    format!(" RETURNING {}", telling.join(","))
}

pub fn is_insert(sql: &str) -> bool {
    sql.starts_with("INSERT")
}

/// Returns the table that the arrays make. Its columns are `v1` and so on, and `nth` counts from 1.
fn given(width: usize) -> String {
    let numbered = |prefix: &str| -> Vec<String> {
        let numbers = 1..=width;
        numbers.map(|number| format!("{prefix}{number}")).collect()
    };
    let arrays = numbered("$").join(", ");
    let columns = numbered("v").join(", ");
    format!("unnest({arrays}) WITH ORDINALITY AS given ({columns}, nth)")
}

/// Replaces SQLite's own spellings. A parameter's number gets `prefix` in place of its `?`.
fn rewrite(sql: &str, prefix: &str) -> String {
    let mut rewritten = Vec::new();
    let mut words = sql.split_whitespace();
    while let Some(word) = words.next() {
        if word == "INDEXED" {
            // This skips `BY` and the index's name.
            words.nth(1);
        } else if let Some(list) = word.strip_prefix("json_each(") {
            rewritten.push(format!("unnest({}", list.replacen(')', ") AS value", 1)));
        } else {
            rewritten.push(word.to_owned());
        }
    }
    with_arrays_for_lists(&rewritten.join(" ")).replace('?', prefix)
}

/// Turns each test against a list into one against an array. The former is planned as a join, which
/// stale statistics can make quadratic.
fn with_arrays_for_lists(sql: &str) -> String {
    let Some((before, rest)) = sql.split_once(" IN (SELECT value FROM unnest(") else {
        return sql.to_owned();
    };
    let (list, after) = rest.split_once(") AS value)").unwrap_or((rest, ""));
    let test = match before.strip_suffix(" NOT") {
        Some(before) => format!("{before} <> ALL ({list})"),
        None => format!("{before} = ANY ({list})"),
    };
    test + &with_arrays_for_lists(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIVEN: &str = "unnest($1, $2) WITH ORDINALITY AS given (v1, v2, nth)";

    #[test]
    fn sqlites_spellings_are_replaced() {
        let sql = "SELECT id FROM items INDEXED BY items_due
                   WHERE id IN (SELECT value FROM json_each(?12))
                   AND app NOT IN (SELECT value FROM json_each(?1)) FOR UPDATE";
        let expected = "SELECT id FROM items WHERE id = ANY ($12) AND app <> ALL ($1) FOR UPDATE";
        assert_eq!(single(sql), expected);
        let sql = "SELECT value FROM json_each(?1)";
        assert_eq!(single(sql), "SELECT value FROM unnest($1) AS value");
    }

    #[test]
    fn a_statement_about_one_row_becomes_one_about_many() {
        let cases = [
            (
                "INSERT INTO items (id, size) VALUES (?1, ?2) ON CONFLICT (id) DO NOTHING",
                "INSERT INTO items (id, size) SELECT given.v1, given.v2 FROM GIVEN \
                 ON CONFLICT (id) DO NOTHING",
            ),
            (
                "UPDATE items SET size = ?2 WHERE id = ?1",
                "UPDATE items SET size = given.v2 FROM GIVEN WHERE id = given.v1",
            ),
            (
                "DELETE FROM items WHERE id = ?1 AND size = ?2",
                "DELETE FROM items USING GIVEN WHERE id = given.v1 AND size = given.v2",
            ),
            (
                "SELECT id FROM items WHERE size = ?1 LIMIT ?2",
                "SELECT found.*, given.nth FROM GIVEN, \
                 LATERAL (SELECT id FROM items WHERE size = given.v1 LIMIT given.v2) AS found",
            ),
        ];
        for (sql, expected) in cases {
            assert_eq!(for_each(sql, 2), expected.replace("GIVEN", GIVEN));
        }
    }

    #[test]
    fn an_insert_returns_its_first_columns() {
        let sql = "INSERT INTO items (app, id, size, note) VALUES (?1, ?2, ?3, ?4)";
        assert_eq!(returning(sql), " RETURNING app, id, size");
    }
}
