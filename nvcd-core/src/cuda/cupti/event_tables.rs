//! The Event and Metric API's tables, for GPUs before Turing.

use super::Cupti;
use crate::error::Result;
use nvcd_sys as sys;
use std::ffi::c_void;

pub struct Domain {
    pub id: u32,
    pub name: String,
    pub events: Vec<Named>,
}

#[derive(Clone)]
pub struct Named {
    pub id: u32,
    pub name: String,
    pub description: String,
}

#[derive(Clone)]
pub struct Metric {
    pub named: Named,
    /// Which member of CUPTI's union holds its value.
    pub kind: u32,
}

pub struct Tables {
    /// The domains are sorted by name, as are their events and the metrics.
    pub domains: Vec<Domain>,
    pub metrics: Vec<Metric>,
}

/// What the tables are for.
#[derive(Clone, Copy)]
pub enum Owner {
    Device(u32),
    /// A family of chips, for when there is no GPU. The number is the upper half of its domains' and metrics' ids.
    Family(u32),
}

/// CUPTI cuts a list or a name short in silence, so the buffer grows until it has room to spare.
pub(super) fn fetch<T: Copy + Default>(
    ask: impl Fn(&mut usize, *mut T) -> Result<()>,
) -> Result<Vec<T>> {
    let mut items = vec![T::default(); 64];
    loop {
        let mut bytes = size_of_val(&items[..]);
        ask(&mut bytes, items.as_mut_ptr())?;
        if bytes / size_of::<T>() + 1 < items.len() || items.len() >= 1 << 20 {
            items.truncate(bytes / size_of::<T>());
            return Ok(items);
        }
        items.resize(items.len() * 8, T::default());
    }
}

/// An attribute of four bytes.
pub(super) fn number(ask: impl FnOnce(&mut usize, *mut c_void) -> Result<()>) -> Result<u32> {
    let mut value = 0u32;
    ask(&mut size_of::<u32>(), (&raw mut value).cast()).map(|()| value)
}

fn string(ask: impl Fn(&mut usize, *mut c_void) -> Result<()>) -> Result<String> {
    let bytes: Vec<u8> = fetch(|size, buffer: *mut u8| ask(size, buffer.cast()))?;
    Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
        .trim()
        .into())
}

impl Cupti {
    pub fn event_tables(&self, owner: Owner) -> Result<Tables> {
        // SAFETY: `fetch` passes a buffer with its size in bytes.
        let (mut domains, mut metrics) = unsafe {
            match owner {
                Owner::Device(ordinal) => (
                    fetch(|size, ids| {
                        call!(self, cuptiDeviceEnumEventDomains(ordinal as i32, size, ids))
                    })?,
                    fetch(|size, ids| {
                        call!(self, cuptiDeviceEnumMetrics(ordinal as i32, size, ids))
                    })?,
                ),
                Owner::Family(_) => (
                    fetch(|size, ids| call!(self, cuptiEnumEventDomains(size, ids)))?,
                    fetch(|size, ids| call!(self, cuptiEnumMetrics(size, ids)))?,
                ),
            }
        };
        if let Owner::Family(family) = owner {
            [&mut domains, &mut metrics]
                .into_iter()
                .for_each(|ids| ids.retain(|id| id >> 16 == family));
        }
        let mut tables = Tables {
            domains: domains.into_iter().map(|id| self.domain(id)).collect::<Result<_>>()?,
            metrics: metrics.into_iter().map(|id| self.metric(id)).collect::<Result<_>>()?,
        };
        tables.domains.sort_by(|a, b| a.name.cmp(&b.name));
        tables.metrics.sort_by(|a, b| a.named.name.cmp(&b.named.name));
        Ok(tables)
    }

    fn domain(&self, id: u32) -> Result<Domain> {
        // SAFETY: `fetch` and `string` pass a buffer with its size in bytes.
        unsafe {
            let event = |id| {
                let text = |what| {
                    string(|size, text| call!(self, cuptiEventGetAttribute(id, what, size, text)))
                };
                Ok(Named {
                    id,
                    name: text(sys::CUPTI_EVENT_ATTR_NAME)?,
                    description: text(sys::CUPTI_EVENT_ATTR_LONG_DESCRIPTION)?,
                })
            };
            let ids = fetch(|size, ids| call!(self, cuptiEventDomainEnumEvents(id, size, ids)))?;
            let mut events = ids.into_iter().map(event).collect::<Result<Vec<Named>>>()?;
            events.sort_by(|a, b| a.name.cmp(&b.name));
            let name = string(|size, text| {
                call!(
                    self,
                    cuptiEventDomainGetAttribute(id, sys::CUPTI_EVENT_DOMAIN_ATTR_NAME, size, text)
                )
            })?;
            Ok(Domain { id, name, events })
        }
    }

    fn metric(&self, id: u32) -> Result<Metric> {
        let ask = |what| {
            // SAFETY: `string` and `number` pass a buffer with its size in bytes.
            move |size: &mut usize, value| unsafe {
                call!(self, cuptiMetricGetAttribute(id, what, size, value))
            }
        };
        let (name, description) = (
            string(ask(sys::CUPTI_METRIC_ATTR_NAME))?,
            string(ask(sys::CUPTI_METRIC_ATTR_LONG_DESCRIPTION))?,
        );
        Ok(Metric {
            named: Named { id, name, description },
            kind: number(ask(sys::CUPTI_METRIC_ATTR_VALUE_KIND))?,
        })
    }

    /// The events that a metric is worked out from. Needs the driver.
    pub fn events_of(&self, metric: &Metric) -> Result<Vec<u32>> {
        // SAFETY: `fetch` passes a buffer with its size in bytes.
        fetch(|size, ids| unsafe { call!(self, cuptiMetricEnumEvents(metric.named.id, size, ids)) })
    }

    /// `totals` are of `events`, over all instances. `None` if CUPTI cannot express the result.
    pub fn metric_value(
        &self,
        ordinal: u32,
        metric: &Metric,
        events: &[u32],
        totals: &[u64],
        nanoseconds: u64,
    ) -> Result<Option<f64>> {
        let (mut events, mut totals, mut value) =
            (events.to_vec(), totals.to_vec(), sys::CUpti_MetricValue::default());
        let (event_bytes, total_bytes) = (size_of_val(&events[..]), size_of_val(&totals[..]));
        // SAFETY: both arrays have the sizes given, and the metric's kind names the member that is set.
        unsafe {
            let (events, totals) = (events.as_mut_ptr(), totals.as_mut_ptr());
            match call!(
                self,
                cuptiMetricGetValue(
                    ordinal as i32,
                    metric.named.id,
                    event_bytes,
                    events,
                    total_bytes,
                    totals,
                    nanoseconds,
                    &mut value
                )
            ) {
                Err(error) if error.cupti_code() == Some(sys::CUPTI_ERROR_INVALID_METRIC_VALUE) => {
                    return Ok(None);
                }
                other => other?,
            }
            let value = match metric.kind {
                sys::CUPTI_METRIC_VALUE_KIND_DOUBLE => value.metricValueDouble,
                sys::CUPTI_METRIC_VALUE_KIND_PERCENT => value.metricValuePercent,
                sys::CUPTI_METRIC_VALUE_KIND_UINT64 => value.metricValueUint64 as f64,
                sys::CUPTI_METRIC_VALUE_KIND_THROUGHPUT => value.metricValueThroughput as f64,
                sys::CUPTI_METRIC_VALUE_KIND_INT64 => value.metricValueInt64 as f64,
                sys::CUPTI_METRIC_VALUE_KIND_UTILIZATION_LEVEL => {
                    value.metricValueUtilizationLevel.into()
                }
                _ => f64::NAN,
            };
            Ok(value.is_finite().then_some(value))
        }
    }
}

impl Metric {
    /// Whether its values for two launches can be added.
    pub fn is_count(&self) -> bool {
        matches!(
            self.kind,
            sys::CUPTI_METRIC_VALUE_KIND_UINT64 | sys::CUPTI_METRIC_VALUE_KIND_INT64
        )
    }

    pub fn unit(&self) -> &'static str {
        match self.kind {
            sys::CUPTI_METRIC_VALUE_KIND_PERCENT => "percent",
            sys::CUPTI_METRIC_VALUE_KIND_THROUGHPUT => "byte/second",
            _ if self.named.name.ends_with("_bytes") || self.named.name.contains("_data_") => {
                "byte"
            }
            _ => "",
        }
    }
}
