//! Compresses a long reply for a client that asks for that.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderValue, VARY};
use hyper::{HeaderMap, Response};
use tokio::sync::Mutex;

const SHORTEST_BYTES: usize = 1024;
/// The loop gets its thread back after each piece.
const PIECE_BYTES: usize = 64 << 10;

/// An encoder takes about 300 KiB, so there is one at a time.
static ENCODING: Mutex<()> = Mutex::const_new(());

pub async fn if_accepted(request_headers: &HeaderMap, response: Response<String>) -> Response<Vec<u8>> {
    let (mut head, text) = response.into_parts();
    if text.len() < SHORTEST_BYTES || !accepts_gzip(request_headers) {
        return Response::from_parts(head, text.into_bytes());
    }
    head.headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    head.headers.insert(VARY, HeaderValue::from_static("accept-encoding"));
    Response::from_parts(head, compress(text.as_bytes()).await.expect("writing to memory doesn't fail"))
}

async fn compress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let _turn = ENCODING.lock().await;
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    for piece in bytes.chunks(PIECE_BYTES) {
        encoder.write_all(piece)?;
        tokio::task::yield_now().await;
    }
    encoder.finish()
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|entry| {
        let (name, weight) = entry.split_once(';').unwrap_or((entry, ""));
        // `gzip;q=0` refuses it.
        let is_refused = weight.split_once('=').is_some_and(|(_, number)| number.trim().parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    async fn sent(accepted: &'static str, text: &str) -> Response<Vec<u8>> {
        let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static(accepted))]);
        if_accepted(&headers, Response::new(text.into())).await
    }

    #[tokio::test]
    async fn only_a_client_that_asks_gets_gzip_and_it_unpacks_to_the_same_text() {
        let text = "meris_gpu_up 1\n".repeat(10_000);
        for accepted in ["gzip", "deflate, GZIP;q=0.5"] {
            let response = sent(accepted, &text).await;
            let mut unpacked = String::new();
            flate2::read::GzDecoder::new(response.body().as_slice()).read_to_string(&mut unpacked).unwrap();
            assert!(unpacked == text && response.headers()[CONTENT_ENCODING] == "gzip");
        }
        for accepted in ["identity", "br, gzip; q=0"] {
            assert!(sent(accepted, &text).await.into_body() == text.as_bytes());
        }
    }
}
