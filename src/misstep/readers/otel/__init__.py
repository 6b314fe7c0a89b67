"""OpenTelemetry's spans, as collectors, SDKs and tracing backends save them."""
