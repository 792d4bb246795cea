//! The one type of a table's column, found from all its cells, whatever their order.

use super::number::{DecimalMark, Spelled, read_number};
use super::reader::{DeclaredType, Notation, TRUTH_WORDS, read_boolean};
use super::time::{DateOrder, is_like_a_date, may_have_year_first, read_time};
use super::version::is_digits_and_dots;
use crate::domain::{AttributeType, Invalid, excerpt};

const MISSING_MARKERS: [&str; 24] = [
    "n/a",
    "na",
    "n.a.",
    "nan",
    "<na>",
    "nat",
    "none",
    "nil",
    "null",
    "undefined",
    "-",
    "--",
    "–",
    "—",
    "?",
    "inf",
    "-inf",
    "infinity",
    "-infinity",
    "0000-00-00",
    "00.00.0000",
    "00/00/0000",
    "00.01.1900",
    "1/0/1900",
];
/// A two-digit year in this range is as likely a birthday in the last century as a day in this one.
const YEARS_IN_DOUBT: std::ops::Range<i16> = 40..70;

/// Whether the cell is an error such as `#DIV/0!`, which is no value in any column.
pub fn is_spreadsheet_error(cell: &str) -> bool {
    // Each language has its own errors, such as `#¡REF!`. They are listed, because a hashtag such
    // as `#WOW!` has the same shape.
    const WITHOUT_MARK: [&str; 5] = ["#NV", "#N/D", "#N/B", "#I/T", "#Н/Д"];
    const STEMS: &str = "DIV DEL VALUE VALEUR VALOR WAARDE WERT REF VERW BEZUG RIF NAME NAAM NOM NUM \
                         ZAHL GETAL NULL SPILL CALC ERROR ДЕЛ ЗНАЧ ССЫЛКА ИМЯ";
    let Some(rest) = cell.strip_prefix('#') else {
        return false;
    };
    let word = rest.trim_start_matches(['¡', '¿']);
    let is_marked =
        word.ends_with(['!', '?']) && STEMS.split(' ').any(|stem| word.starts_with(stem));
    is_marked || WITHOUT_MARK.contains(&cell)
}

/// Whether the cell is a marker such as `n/a`. Among numbers, times, booleans or versions it is no
/// value. Among texts, `NA` may be Namibia.
pub fn is_missing_marker(cell: &str) -> bool {
    cell == "0000-00-00 00:00:00"
        || MISSING_MARKERS
            .iter()
            .any(|marker| marker.eq_ignore_ascii_case(cell))
}

/// Whether every column reads the cell as this same text.
pub fn is_only_text(cell: &str) -> bool {
    let is_number = [DecimalMark::Point, DecimalMark::Comma]
        .into_iter()
        .any(|mark| read_number(cell, mark).is_some());
    let is_respelled = |order| read_time(cell, order).is_some_and(|time| time.text != cell);
    let is_other_time = [DateOrder::DayFirst, DateOrder::MonthFirst]
        .into_iter()
        .any(is_respelled);
    let is_missing = is_missing_marker(cell) || is_spreadsheet_error(cell);
    !is_number && !is_other_time && !is_missing && read_boolean(cell).is_none()
}

/// What is known of a column beside its cells.
#[derive(Clone, Copy, Default)]
pub struct ColumnHints {
    pub declared: Option<DeclaredType>,
    /// The type that all stored values of the attribute have, if they have one.
    pub in_use: Option<AttributeType>,
    /// What the file's delimiter suggests: those with semicolons come from countries that write a
    /// decimal comma.
    pub likely_decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnType {
    pub kind: DeclaredType,
    pub notation: Notation,
    /// What its owner should know about how it is read.
    pub remark: Option<String>,
}

/// The first cell of some kind, if there has been one.
#[derive(Default)]
struct Example(Option<String>);

impl Example {
    fn note_if(&mut self, holds: bool, cell: &str) {
        if holds && self.0.is_none() {
            self.0 = Some(excerpt(cell));
        }
    }

    fn cell(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

/// What the cells say about two ways of reading them: two decimal marks, or two orders of a date.
#[derive(Default)]
struct TwoWays {
    /// How many cells at least one of the ways can read.
    fitting: u64,
    neither: Example,
    /// For each way, a cell that only that way can read.
    only: [Example; 2],
    /// A cell that both ways read, as different values.
    differing: Example,
}

enum Way<'a> {
    /// Each cell has only one reading.
    Either,
    Only(usize),
    InDoubt(&'a str),
}

impl TwoWays {
    fn note<T: PartialEq>(&mut self, cell: &str, readings: [Option<T>; 2]) {
        self.fitting += u64::from(readings.iter().any(Option::is_some));
        match readings {
            [None, None] => self.neither.note_if(true, cell),
            [Some(_), None] => self.only[0].note_if(true, cell),
            [None, Some(_)] => self.only[1].note_if(true, cell),
            [Some(first), Some(second)] => self.differing.note_if(first != second, cell),
        }
    }

    fn all_fit(&self) -> bool {
        self.neither.cell().is_none()
    }

    fn is_mixed(&self) -> bool {
        self.only.iter().all(|example| example.cell().is_some())
    }

    fn way(&self) -> Way<'_> {
        match (
            self.only.each_ref().map(Example::cell),
            self.differing.cell(),
        ) {
            ([Some(_), None], _) => Way::Only(0),
            ([None, Some(_)], _) => Way::Only(1),
            (_, Some(cell)) => Way::InDoubt(cell),
            (_, None) => Way::Either,
        }
    }
}

const DECIMAL_MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
const DATE_ORDERS: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];
/// A column is looked at as numbers or times only while it has few other cells, which keeps a
/// column of names cheap.
const MOST_MISFITS: u64 = 100;

/// What has been seen of a column's cells. It takes the same room for any number of them.
#[derive(Default)]
pub struct ColumnSurvey {
    is_declared: bool,
    cells: u64,
    numbers: TwoWays,
    number_signs: NumberSigns,
    times: TwoWays,
    year_in_doubt: Example,
    has_year_surely_last: bool,
    /// How many cells that cannot be read as times look like dates.
    like_dates: u64,
    has_other_than_booleans: bool,
    /// The column has a cell that is almost surely a boolean. A column of only `F` may be genders,
    /// and one of only `no` may be languages.
    has_sure_boolean: bool,
    has_other_than_versions: bool,
    /// Some cell has a part with a leading zero, which suggests a date rather than a version.
    has_padded_part: bool,
}

/// What the spelling of a column's numbers says about what they are.
#[derive(Default)]
struct NumberSigns {
    has_code: bool,
    has_whole: bool,
    currency: Option<&'static str>,
    has_two_currencies: bool,
    shortest_fraction: Option<usize>,
    /// Among the cells whose fraction ends in a zero, the longest fraction's length and its cell.
    padded: Option<(usize, String)>,
    spaced: Example,
    percentage: Example,
    rounded: Example,
    with_fraction: Example,
}

impl NumberSigns {
    fn note(&mut self, cell: &str, spelled: &Spelled) {
        let length = spelled.fraction.len();
        self.has_code |= spelled.is_like_a_code;
        self.has_whole |= length == 0;
        if let (Some(earlier), Some(currency)) = (self.currency, spelled.currency) {
            self.has_two_currencies |= earlier != currency;
        }
        self.currency = self.currency.or(spelled.currency);
        self.spaced.note_if(spelled.has_spaces, cell);
        self.percentage.note_if(spelled.is_percentage, cell);
        self.rounded.note_if(spelled.is_rounded, cell);
        self.with_fraction.note_if(length > 0, cell);
        if length > 0 {
            let shortest = self.shortest_fraction.unwrap_or(length);
            self.shortest_fraction = Some(shortest.min(length));
        }
        if spelled.fraction.ends_with('0')
            && self
                .padded
                .as_ref()
                .is_none_or(|(longest, _)| length > *longest)
        {
            self.padded = Some((length, excerpt(cell)));
        }
    }

    /// Returns a cell that looks more like a version than an amount. Amounts have the same number
    /// of decimals, or no needless zeros. `2.9` beside `2.10` has neither.
    fn like_a_version(&self, name: &str) -> Option<&str> {
        let shortest = self.shortest_fraction?;
        let padded = self
            .padded
            .as_ref()
            .filter(|(length, _)| *length > shortest)
            .map(|(_, cell)| cell.as_str());
        let is_named_so = name.to_lowercase().contains("version");
        padded.or(self.with_fraction.cell().filter(|_| is_named_so))
    }
}

impl ColumnSurvey {
    pub fn new(is_declared: bool) -> Self {
        Self {
            is_declared,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.cells == 0
    }

    /// `cell` is trimmed, and is neither empty nor escaped.
    pub fn note(&mut self, cell: &str) {
        if is_missing_marker(cell) || is_spreadsheet_error(cell) {
            return;
        }
        if self.is_declared || self.cells - self.numbers.fitting < MOST_MISFITS {
            self.note_number(cell);
        }
        if self.is_declared || self.cells - self.times.fitting < MOST_MISFITS {
            let times = DATE_ORDERS.map(|order| read_time(cell, order));
            let mut years = times.iter().flatten().filter_map(|time| time.short_year);
            self.year_in_doubt
                .note_if(years.any(|year| YEARS_IN_DOUBT.contains(&year)), cell);
            self.has_year_surely_last = self.has_year_surely_last || !may_have_year_first(cell);
            self.like_dates += u64::from(times.iter().all(Option::is_none) && is_like_a_date(cell));
            self.times.note(cell, times);
        }
        if !self.has_other_than_booleans {
            self.has_other_than_booleans = read_boolean(cell).is_none();
            let is_word = TRUTH_WORDS
                .iter()
                .any(|(yes, no)| [yes, no].iter().any(|word| word.eq_ignore_ascii_case(cell)));
            self.has_sure_boolean |= is_word
                || cell.eq_ignore_ascii_case("yes")
                || ["t", "f", "T", "y", "Y"].contains(&cell);
        }
        if !self.has_other_than_versions {
            self.has_other_than_versions = !is_digits_and_dots(cell);
            self.has_padded_part |= cell
                .split('.')
                .any(|part| part.len() > 1 && part.starts_with('0'));
        }
        self.cells += 1;
    }

    fn note_number(&mut self, cell: &str) {
        let readings = DECIMAL_MARKS.map(|mark| read_number(cell, mark));
        if let Some(spelled) = readings.iter().flatten().next() {
            self.number_signs.note(cell, spelled);
        }
        self.numbers.note(
            cell,
            readings.map(|reading| reading.map(|spelled| spelled.number)),
        );
    }

    /// Returns true if the type of the attribute's stored values could decide the column's type.
    /// For example, `10115` may be a number or a postal code.
    pub fn may_follow_use(&self) -> bool {
        !self.has_other_than_booleans || !self.has_other_than_versions
    }

    pub fn decide(&self, name: &str, hints: ColumnHints) -> Result<ColumnType, Invalid> {
        let kind = match hints.declared {
            Some(declared) => declared,
            None => self.infer(name, hints)?,
        };
        let mut column = ColumnType {
            kind,
            notation: Notation::default(),
            remark: None,
        };
        match kind {
            DeclaredType::Number => self.find_decimal_mark(name, hints, &mut column)?,
            DeclaredType::Time => column.notation.date_order = self.find_date_order(name, hints)?,
            DeclaredType::Text if hints.declared.is_none() => {
                column.remark = self.remark_on_text(name)
            }
            _ => {}
        }
        Ok(column)
    }

    fn infer(&self, name: &str, hints: ColumnHints) -> Result<DeclaredType, Invalid> {
        let is_boolean = !self.has_other_than_booleans;
        let is_version = !self.has_other_than_versions;
        let signs = &self.number_signs;
        let is_number = self.numbers.all_fit() && !signs.has_code && !signs.has_two_currencies;
        if self.is_empty() {
            return Ok(DeclaredType::Text);
        }
        if is_boolean && (self.has_sure_boolean || hints.in_use == Some(AttributeType::Boolean)) {
            return Ok(DeclaredType::Boolean);
        }
        if is_number && is_version && hints.in_use == Some(AttributeType::Text) {
            return Ok(DeclaredType::Text);
        }
        if is_number && !(is_version && self.numbers.is_mixed()) {
            self.check_numbers(name, hints)?;
            return Ok(DeclaredType::Number);
        }
        if self.times.all_fit() {
            self.check_times(name)?;
            return Ok(DeclaredType::Time);
        }
        if let Some(cell) = self.times.neither.cell()
            && is_version
            && self.times.fitting * 2 >= self.cells
        {
            let readings = "a version, or a mistake among dates";
            return Err(ambiguous(name, cell, readings, &how_to_declare(name)));
        }
        if is_version && hints.in_use == Some(AttributeType::Number) {
            let detail = format!(
                "the column `{}` is ambiguous: it holds codes or versions, and the values that are \
                 stored are numbers, which would not compare with them; {}",
                excerpt(name),
                how_to_declare(name)
            );
            return Err(Invalid::new("ambiguous_column", name, detail));
        }
        // Plain digits that are no numbers are codes, such as `01067`.
        let has_dots = signs
            .with_fraction
            .cell()
            .or(self.numbers.neither.cell())
            .is_some_and(|cell| cell.contains('.'));
        Ok(if is_version && has_dots {
            DeclaredType::Version
        } else {
            DeclaredType::Text
        })
    }

    fn check_numbers(&self, name: &str, hints: ColumnHints) -> Result<(), Invalid> {
        let signs = &self.number_signs;
        let refuse = |cell: &str, readings: &str| {
            Err(ambiguous(name, cell, readings, &how_to_declare(name)))
        };
        if let Some(cell) = signs.like_a_version(name)
            && !self.has_other_than_versions
        {
            return refuse(cell, "an amount or a version");
        }
        if let Some(cell) = self.numbers.only[1].cell()
            && !self.has_other_than_versions
            && hints.likely_decimal_mark != Some(DecimalMark::Comma)
        {
            return refuse(cell, "an amount, a version or an address");
        }
        if let Some(cell) = signs.percentage.cell() {
            return refuse(cell, "text, or a number of hundredths");
        }
        if let Some(cell) = signs.rounded.cell() {
            return refuse(cell, "a number, or an id that a spreadsheet has rounded");
        }
        if let Some(cell) = signs.spaced.cell()
            && signs.shortest_fraction.is_none()
        {
            return refuse(cell, "a number or a telephone number");
        }
        if let Some(cell) = self.numbers.only[1].cell()
            && self.numbers.is_mixed()
        {
            return refuse(cell, "text, since others have a decimal point");
        }
        Ok(())
    }

    fn check_times(&self, name: &str) -> Result<(), Invalid> {
        if let Some(cell) = self.year_in_doubt.cell() {
            let cure = format!(
                "save its years with four digits, or {}",
                how_to_declare(name)
            );
            return Err(ambiguous(name, cell, "in this century or the last", &cure));
        }
        let is_short = |cell: &&str| cell.len() == "10.11.12".len();
        let like_a_version = self.numbers.neither.cell().filter(is_short);
        match like_a_version.filter(|_| !self.has_other_than_versions && !self.has_padded_part) {
            Some(cell) => Err(ambiguous(
                name,
                cell,
                "a date or a version",
                &how_to_declare(name),
            )),
            None => Ok(()),
        }
    }

    fn find_decimal_mark(
        &self,
        name: &str,
        hints: ColumnHints,
        column: &mut ColumnType,
    ) -> Result<(), Invalid> {
        let cell = match self.numbers.way() {
            Way::Either => return Ok(()),
            Way::Only(index) => {
                column.notation.decimal_mark = Some(DECIMAL_MARKS[index]);
                return Ok(());
            }
            Way::InDoubt(cell) => cell,
        };
        let mark = hints.likely_decimal_mark.unwrap_or(DecimalMark::Point);
        if self.numbers.is_mixed() {
            return Err(ambiguous(
                name,
                cell,
                "thousands or a fraction",
                "write all its numbers in one way",
            ));
        }
        // Programs write measurements such as `52.520` in this way, and then every cell has its
        // decimals.
        let signs = &self.number_signs;
        let is_like_a_measurement = mark == DecimalMark::Point
            && !cell.contains(',')
            && !signs.has_whole
            && signs.currency.is_none();
        if hints.declared.is_none() && !is_like_a_measurement {
            return Err(ambiguous(
                name,
                cell,
                "thousands or a fraction",
                &how_to_declare(name),
            ));
        }
        column.notation.decimal_mark = Some(mark);
        if let Some(spelled) = read_number(cell, mark) {
            let name = excerpt(name);
            column.remark = Some(format!(
                "in the column `{name}`, `{cell}` is read as {}",
                spelled.number
            ));
        }
        Ok(())
    }

    fn find_date_order(
        &self,
        name: &str,
        hints: ColumnHints,
    ) -> Result<Option<DateOrder>, Invalid> {
        if hints.date_order.is_some() {
            return Ok(hints.date_order);
        }
        let example = self.times.only[0].cell().or(self.times.differing.cell());
        if let Some(cell) = example.filter(|_| !self.has_year_surely_last) {
            let cure = "save its years with four digits. If the year comes last, you can instead give \
                        `date_order` (--date-order) as day_first or month_first";
            return Err(ambiguous(name, cell, "year first or year last", cure));
        }
        match self.times.way() {
            Way::Either => Ok(None),
            Way::Only(index) => Ok(Some(DATE_ORDERS[index])),
            Way::InDoubt(cell) => {
                let cure = format!(
                    "give `date_order` (--date-order) as day_first or month_first, or save its \
                     dates like 2026-01-31. If it is no date, {}",
                    how_to_declare(name)
                );
                Err(ambiguous(name, cell, "day first or month first", &cure))
            }
        }
    }

    /// A few odd cells make a whole column text, which its owner will not expect.
    fn remark_on_text(&self, name: &str) -> Option<String> {
        // Only the first cells of a column of text are looked at.
        if let Some(cell) = self.times.neither.cell()
            && self.like_dates >= self.cells.min(MOST_MISFITS)
            && !cell.contains(['/', '@'])
        {
            return Some(format!(
                "the column `{}` is text, since `{cell}` cannot be read as a time; if it is one, save \
                 the column's dates like 2026-01-31",
                excerpt(name)
            ));
        }
        let is_mostly = |(ways, _): &(&TwoWays, &str)| ways.fitting * 2 >= self.cells;
        let (ways, kind) = [(&self.numbers, "number"), (&self.times, "time")]
            .into_iter()
            .find(is_mostly)?;
        if self.number_signs.has_code {
            return None;
        }
        let odd_cell = ways.neither.cell()?;
        Some(format!(
            "the column `{}` is text, since `{odd_cell}` is not a {kind}; if that is a slip, mend \
             the cell or {}",
            excerpt(name),
            how_to_declare(name)
        ))
    }
}

fn how_to_declare(name: &str) -> String {
    let name = excerpt(name);
    format!(
        "declare its type with PUT /v1/attributes/{name}, or with `fanfare attributes declare \
         {name} TYPE`"
    )
}

fn ambiguous(name: &str, cell: &str, readings: &str, cure: &str) -> Invalid {
    let detail = format!(
        "the column `{}` is ambiguous: `{cell}` may be {readings}; {cure}",
        excerpt(name)
    );
    Invalid::new("ambiguous_column", name, detail)
}
