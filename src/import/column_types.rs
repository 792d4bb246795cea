//! The types of a file's columns. A first reading surveys all cells, and the second reads each as
//! its column's type.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::cell::Cell;
use crate::domain::{
    AttributeType, ColumnHints, ColumnSurvey, ColumnType, DateOrder, DecimalMark, Declarations,
    DeclaredType, Invalid, Notation, Scalar, TypesInUse, Warning, excerpt, is_missing_marker,
    is_spreadsheet_error,
};

const MAX_COLUMNS: usize = 10_000;

/// What an empty cell does to an attribute that is stored.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EmptyCells {
    #[default]
    Keep,
    Remove,
}

/// What the caller and the app say about reading cells.
#[derive(Clone, Default)]
pub struct CellRules {
    pub declared: Declarations,
    pub empty: EmptyCells,
    pub date_order: Option<DateOrder>,
}

struct SurveyedColumn {
    cells: ColumnSurvey,
    /// The survey of the lists' items. It decides the type as long as every cell is a list.
    items: ColumnSurvey,
    has_plain_cell: bool,
    /// The type of the column's first cell that states its own type.
    exact_type: Option<AttributeType>,
}

#[derive(Default)]
pub struct FileSurvey {
    rules: CellRules,
    pub likely_decimal_mark: Option<DecimalMark>,
    columns: HashMap<String, SurveyedColumn>,
    user_model: Option<String>,
}

impl SurveyedColumn {
    fn deciding(&self) -> &ColumnSurvey {
        if self.has_plain_cell {
            &self.cells
        } else {
            &self.items
        }
    }
}

impl FileSurvey {
    pub fn new(rules: CellRules) -> Self {
        Self {
            rules,
            ..Self::default()
        }
    }

    /// Laravel numbers each model's rows by themselves, so the number 7 may be an admin and also a
    /// customer.
    pub fn note_user_model(&mut self, model: String, user: &str) -> Result<(), Invalid> {
        let is_plain_number = user.parse::<u64>().is_ok();
        if !is_plain_number {
            return Ok(());
        }
        let first = self.user_model.get_or_insert_with(|| model.clone());
        if *first == model {
            return Ok(());
        }
        let detail = format!(
            "the column `subscribable_type` has both `{}` and `{}`, so one id may stand for two \
             people; make the ids distinct, as in `admin-7` and `customer-7`",
            excerpt(first),
            excerpt(&model)
        );
        Err(Invalid::new(
            "ambiguous_column",
            "subscribable_type",
            detail,
        ))
    }

    pub fn note(&mut self, name: &str, text: &str) -> Result<(), Invalid> {
        let column = match self.columns.get_mut(name) {
            Some(column) => column,
            None => self.add_column(name)?,
        };
        match Cell::of(text) {
            Cell::Empty => {}
            Cell::Exact(value) => {
                column.exact_type = column
                    .exact_type
                    .or_else(|| Scalar::all_in(&value).next().map(Scalar::kind));
            }
            Cell::Items(text, items) => {
                column.cells.note(text);
                for item in &items {
                    column.items.note(item);
                }
            }
            Cell::Plain(text) => {
                column.cells.note(text);
                column.has_plain_cell = column.has_plain_cell || !is_missing_marker(text);
            }
        }
        Ok(())
    }

    fn add_column(&mut self, name: &str) -> Result<&mut SurveyedColumn, Invalid> {
        if self.columns.len() >= MAX_COLUMNS {
            let detail = format!(
                "the file has over {MAX_COLUMNS} different attributes and tags; leave some out"
            );
            return Err(Invalid::whole("too_many_attributes", detail));
        }
        let is_declared = self.rules.declared.type_of(name).is_some();
        Ok(self
            .columns
            .entry(name.to_owned())
            .or_insert(SurveyedColumn {
                cells: ColumnSurvey::new(is_declared),
                items: ColumnSurvey::new(is_declared),
                has_plain_cell: false,
                exact_type: None,
            }))
    }

    /// Returns the attributes whose stored type `decide` may go by.
    pub fn open_names(&self) -> Vec<String> {
        let open = self
            .columns
            .iter()
            .filter(|(_, column)| column.deciding().may_follow_use());
        open.map(|(name, _)| name.clone()).collect()
    }

    pub fn decide(self, in_use: &TypesInUse) -> Result<ColumnTypes, Invalid> {
        let mut columns = BTreeMap::new();
        for (name, surveyed) in BTreeMap::from_iter(self.columns) {
            let stored = in_use
                .get(&name)
                .into_iter()
                .flatten()
                .filter(|kind| **kind != AttributeType::List);
            let stored: Vec<_> = stored.copied().collect();
            let hints = ColumnHints {
                declared: self.rules.declared.type_of(&name),
                in_use: stored.first().copied().filter(|_| stored.len() == 1),
                likely_decimal_mark: self.likely_decimal_mark,
                date_order: self.rules.date_order,
            };
            let mut column = surveyed.deciding().decide(&name, hints)?;
            if hints.declared.is_none() && surveyed.deciding().is_empty() {
                column.kind = match surveyed.exact_type {
                    Some(AttributeType::Number) => DeclaredType::Number,
                    Some(AttributeType::Boolean) => DeclaredType::Boolean,
                    _ => DeclaredType::Text,
                };
            }
            columns.insert(
                name,
                TypedColumn {
                    column,
                    holds_lists: !surveyed.has_plain_cell,
                },
            );
        }
        Ok(ColumnTypes {
            rules: self.rules,
            columns,
        })
    }
}

struct TypedColumn {
    column: ColumnType,
    holds_lists: bool,
}

#[derive(Default)]
pub struct ColumnTypes {
    rules: CellRules,
    columns: BTreeMap<String, TypedColumn>,
}

impl ColumnTypes {
    pub fn declared(&self) -> &Declarations {
        &self.rules.declared
    }

    pub fn by_name(&self) -> BTreeMap<String, DeclaredType> {
        self.columns
            .iter()
            .map(|(name, typed)| (name.clone(), typed.column.kind))
            .collect()
    }

    pub fn remarks(&self) -> impl Iterator<Item = Warning> {
        let remark = |(name, typed): (&String, &TypedColumn)| {
            Some(Warning::new(
                "column_type",
                name,
                typed.column.remark.clone()?,
            ))
        };
        self.columns.iter().filter_map(remark)
    }

    /// Returns the change that a cell makes to its attribute: a value, null to remove it, or none.
    pub fn read(
        &self,
        name: &str,
        text: &str,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<Value>, Invalid> {
        let typed = self.columns.get(name);
        let kind = typed.map_or(DeclaredType::Text, |typed| typed.column.kind);
        let notation = typed.map_or(Notation::default(), |typed| typed.column.notation);
        let mut read = |text: &str| {
            if is_spreadsheet_error(text) || (kind != DeclaredType::Text && is_missing_marker(text))
            {
                let detail = format!(
                    "`{}` is `{text}`, which is taken for a missing value",
                    excerpt(name)
                );
                warnings.push(Warning::new("missing_value", name, detail));
                return Ok(None);
            }
            kind.read_text(text, notation)
                .map(Some)
                .ok_or_else(|| Declarations::refusal(name, kind))
        };
        let value = match Cell::of(text) {
            Cell::Empty => None,
            Cell::Exact(value) => Some(value),
            Cell::Items(_, items) if typed.is_some_and(|typed| typed.holds_lists) => {
                let values = items.iter().filter_map(|item| read(item).transpose());
                Some(values.collect::<Result<Value, Invalid>>()?)
            }
            Cell::Items(text, _) | Cell::Plain(text) => read(text)?,
        };
        if value.is_none() && self.rules.empty == EmptyCells::Remove {
            return Ok(Some(Value::Null));
        }
        Ok(value)
    }
}
