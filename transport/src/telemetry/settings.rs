//! OpenTelemetry's standard environment variables. No error quotes an endpoint or a header: both can hold a key.

use super::otlp::KeyValue;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use sagastream_proto::TraceParent;
use std::collections::BTreeMap;

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) struct Settings {
    pub url: Url,
    pub headers: HeaderMap,
    pub resource: Vec<KeyValue>,
    pub sampler: Sampler,
}

/// Decides where a request comes in. Everything after that follows the header's flag.
#[derive(Clone, Copy)]
pub(super) struct Sampler {
    follows_parent: bool,
    ratio: f64,
}

impl Settings {
    /// `None` if traces are not to be exported.
    pub(super) fn read(service: &str, variable: Environment<'_>) -> Result<Option<Self>, String> {
        let is = |name, value| variable(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
        let of_exporter = |what| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{what}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{what}")))
        };
        let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        let Some(endpoint) = of_exporter("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
        if of_exporter("PROTOCOL").is_some_and(|protocol| !protocol.eq_ignore_ascii_case("http/protobuf")) {
            return Err(
                "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, whose port is usually 4318".into()
            );
        }
        let url = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL such as http://localhost:4318")?;
        if variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_none() {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        let headers = pairs(of_exporter("HEADERS")).and_then(|pairs| pairs.iter().map(header).collect());
        let headers = headers.ok_or("OTEL_EXPORTER_OTLP_HEADERS must be like name=value,name=value")?;
        let resource = pairs(variable("OTEL_RESOURCE_ATTRIBUTES"));
        let mut resource = resource.ok_or("OTEL_RESOURCE_ATTRIBUTES must be like name=value,name=value")?;
        resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
        resource.entry("service.name".into()).or_insert_with(|| service.into());
        let resource = resource.into_iter().map(|(key, value)| KeyValue::new(&key, value)).collect();
        Ok(Some(Self { url, headers, resource, sampler: Sampler::read(variable)? }))
    }
}

fn pairs(list: Option<String>) -> Option<BTreeMap<String, String>> {
    let pair = |text: &str| {
        let (name, value) = text.split_once('=')?;
        Some((name.trim().into(), percent_decode_str(value.trim()).decode_utf8().ok()?.into()))
    };
    list.unwrap_or_default().split(',').filter(|text| !text.trim().is_empty()).map(pair).collect()
}

fn header((name, value): (&String, &String)) -> Option<(HeaderName, HeaderValue)> {
    Some((name.parse().ok()?, value.parse().ok()?))
}

impl Sampler {
    fn read(variable: Environment<'_>) -> Result<Self, String> {
        let name = variable("OTEL_TRACES_SAMPLER").unwrap_or("parentbased_always_on".into()).to_lowercase();
        let ratio = match name.trim_start_matches("parentbased_") {
            "always_on" => 1.0,
            "always_off" => 0.0,
            "traceidratio" => variable("OTEL_TRACES_SAMPLER_ARG")
                .map_or(Some(1.0), |ratio| ratio.parse().ok())
                .filter(|ratio| (0.0..=1.0).contains(ratio))
                .ok_or("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1")?,
            _ => {
                return Err(format!(
                    "OTEL_TRACES_SAMPLER is {name:?}: use always_on, always_off or traceidratio, \
                     with or without parentbased_ before it"
                ));
            }
        };
        Ok(Self { follows_parent: name.starts_with("parentbased_"), ratio })
    }

    pub(super) fn picks(self, trace_id: [u8; 16], parent: Option<TraceParent>) -> bool {
        // The standard has an id's last 56 bits random.
        const RANDOM: u128 = 1 << 56;
        match parent.filter(|_| self.follows_parent) {
            Some(parent) => parent.sampled,
            None => u128::from_be_bytes(trace_id) % RANDOM < (self.ratio * RANDOM as f64) as u128,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENDPOINT: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:4318/");

    fn read(set: &[(&str, &str)]) -> Result<Option<Settings>, String> {
        let variable = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        Settings::read("orders", &variable)
    }

    #[test]
    fn the_standard_variables_are_read() {
        assert!(read(&[]).unwrap().is_none());
        assert!(read(&[ENDPOINT, ("OTEL_SDK_DISABLED", "TRUE")]).unwrap().is_none());
        let headers = ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20YQ==, team = a,");
        let settings = read(&[ENDPOINT, headers, ("OTEL_SERVICE_NAME", "till")]).unwrap().unwrap();
        assert_eq!(settings.url.as_str(), "http://localhost:4318/v1/traces");
        assert_eq!(settings.headers["authorization"], "Basic YQ==");
        assert_eq!(settings.resource, [KeyValue::new("service.name", "till".into())]);
        let whole = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://localhost/in");
        assert_eq!(read(&[ENDPOINT, whole]).unwrap().unwrap().url.as_str(), whole.1);
    }

    #[test]
    fn a_wrong_setting_is_named_and_no_key_is_quoted() {
        for wrong in [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", "secret:4318"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "secret"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("OTEL_TRACES_SAMPLER", "xray"),
        ] {
            let error = read(&[wrong, ENDPOINT]).err().unwrap();
            assert!(error.contains(wrong.0) && !error.contains("secret"), "{error}");
        }
    }

    #[test]
    fn a_ratio_picks_its_share_of_new_traces_and_a_parent_decides_for_its_own() {
        let set = [
            ENDPOINT,
            ("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"),
            ("OTEL_TRACES_SAMPLER_ARG", "0.25"),
        ];
        let sampler = read(&set).unwrap().unwrap().sampler;
        let ids = (0..256_u128).map(|share| (share << 48).to_be_bytes());
        assert_eq!(ids.clone().filter(|&id| sampler.picks(id, None)).count(), 64);
        for (trace_id, sampled) in ids.zip([true, false].into_iter().cycle()) {
            let parent = TraceParent { trace_id, span_id: [1; 8], sampled };
            assert_eq!(sampler.picks(trace_id, Some(parent)), sampled);
        }
    }
}
