//! A broadcast's deliveries as a file. It streams, a batch at a time.

use std::io;
use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::exports::{accepted, download};
use crate::domain::{Channel, Outcome, Reason, Scope};
use crate::http::access::Routes;
use crate::http::extract::{Authorized, Segment};
use crate::http::problem::Reply;
use crate::http::state::Api;
use crate::http::views::DeliveryView;
use crate::import::{Format, csv_cell};
use crate::service::{DeliveryFilter, DeliveryRecord, DeliveryWalk, EngagementFilter};

const COLUMNS: [&str; 15] = [
    "subscription",
    "recipient",
    "user",
    "channel",
    "destination",
    "outcome",
    "reason",
    "attempts",
    "provider_status",
    "provider_message",
    "at",
    "variant",
    "received_at",
    "clicked_at",
    "clicked_action",
];

pub fn routes() -> Routes {
    Routes::default().allow(&[Scope::Send, Scope::Read], routes!(export_deliveries))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum FileFormat {
    Csv,
    Ndjson,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ExportParams {
    outcome: Option<Outcome>,
    reason: Option<Reason>,
    channel: Option<Channel>,
    engagement: Option<EngagementFilter>,
    /// Without it, the reply is CSV if `Accept` asks for `text/csv`, and NDJSON otherwise.
    #[param(inline)]
    format: Option<FileFormat>,
}

fn as_csv(records: Vec<DeliveryRecord>) -> io::Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    for record in records {
        let members = serde_json::to_value(DeliveryView::from(record))?;
        for column in COLUMNS {
            match &members[column] {
                Value::Null => table.write_field("")?,
                Value::String(text) => table.write_field(csv_cell(text).as_bytes())?,
                number => table.write_field(number.to_string())?,
            }
        }
        table.write_record(None::<&str>)?;
    }
    table.into_inner().map_err(csv::IntoInnerError::into_error)
}

fn as_json_lines(records: Vec<DeliveryRecord>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for record in records {
        serde_json::to_writer(&mut bytes, &DeliveryView::from(record))?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

async fn next_piece(
    api: Arc<Api>,
    mut walk: DeliveryWalk,
    format: Format,
) -> io::Result<Option<(Vec<u8>, DeliveryWalk)>> {
    let records = api.services.next_deliveries(&mut walk, usize::MAX).await;
    let Some(records) = records.map_err(|refusal| io::Error::other(refusal.detail))? else {
        return Ok(None);
    };
    let piece = match format {
        Format::Csv => as_csv(records)?,
        _ => as_json_lines(records)?,
    };
    Ok(Some((piece, walk)))
}

/// Export a broadcast's recipients and what became of each
///
/// `user` is filled in only for the scope `subscribers`.
#[utoipa::path(
    get,
    path = "/v1/broadcasts/{id}/deliveries/export",
    tag = "broadcasts",
    params(("id" = String, Path), ExportParams),
    responses(
        (
            status = 200,
            description = "One line for each",
            content((String = "application/x-ndjson"), (String = "text/csv"))
        )
    )
)]
async fn export_deliveries(
    State(api): State<Arc<Api>>,
    Authorized(caller, params): Authorized<ExportParams>,
    Segment(id): Segment,
    headers: HeaderMap,
) -> Reply<Response> {
    let format = match params.format {
        Some(FileFormat::Csv) => Format::Csv,
        Some(FileFormat::Ndjson) => Format::JsonLines,
        None => accepted(&headers),
    };
    let filter = DeliveryFilter {
        outcome: params.outcome,
        reason: params.reason,
        channel: params.channel,
        engagement: params.engagement,
    };
    let walk = api.services.export_deliveries(&caller, &id, filter).await?;
    let header =
        (format == Format::Csv).then(|| Ok(format!("{}\n", COLUMNS.join(",")).into_bytes()));
    let pieces = stream::try_unfold(walk, move |walk| next_piece(api.clone(), walk, format));
    Ok(download(format, stream::iter(header).chain(pieces)))
}
