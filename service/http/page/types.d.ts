// What the service sends, as far as the page reads it. docs/openapi.yaml has the whole.

type Point = [number, number];
type Line = { name: string; from: Point; to: Point };
type Zone = { name: string; polygon: Point[] };
type Counting = { stage: string; lines: Line[]; zones: Zone[] };
type Histogram = { bounds: number[]; counts: number[]; sum: number };
type Decoding = "own" | "software" | "shared" | "thinned" | "none";
type TimeState = "busy" | "intra_job_gap" | "inter_job_gap" | "starved";

interface Source {
  name: string;
  type: string;
  pipeline: string;
  labels: Record<string, string>;
  state: string;
  detail: string;
  decoder: string;
  decoding: Decoding;
  processed: number;
  dropped: Record<string, number>;
  damaged: number;
  missing: number;
  reconnects: number;
  counting: Counting[];
}

interface Stage {
  name: string;
  type: string;
  inputs: string[];
  gives: string;
  runs_on: "device" | "host";
  seconds: Histogram;
  errors: number;
  fft_size?: number;
}

interface Pipeline {
  name: string;
  takes: string;
  device: string;
  device_model: string;
  lanes: number;
  paused: boolean;
  seconds: Record<TimeState, number>;
  latency_seconds: Histogram;
  arrival_latency_seconds: Histogram;
  batch_size: Histogram;
  stages: Stage[];
}

interface Decoder {
  device: string;
  decoder: string;
  threads: number;
  load_ratio: number;
  frames: number;
  sessions: number;
  session_limit: number;
}

interface Status {
  version: string;
  uptime_s: number;
  trouble: string;
  memory_bytes: { pinned: number; device: number };
  memory_limit_bytes: { pinned: number; device: number };
  decoders: Decoder[];
  pipelines: Pipeline[];
  sources: Source[];
  sinks: { name: string; up: boolean; records: number; dropped: number }[];
  histories: string[];
}

interface Spectrum {
  bin_hz: number;
  channels: {
    name?: string;
    peaks: { hz: number | null; amplitude: number | null }[];
    psd?: (number | null)[];
  }[];
}

interface StageRecord {
  id: string;
  time: string;
  source: string;
  stage: string;
  data: Record<string, unknown>;
}

type Media = { picture: boolean; clips: { source: string; name: string }[] };
type EventPage = { events: StageRecord[]; next: string | null; media: Media[] };
type StoredEvent = Media & { record: StageRecord; sink: string };

interface Count {
  time: string;
  source?: string;
  line?: string;
  zone?: string;
  label?: string;
  count: number;
}

interface Sigmf {
  global: {
    "core:datatype": string;
    "core:sample_rate": number;
    "core:num_channels"?: number;
    "penstock:channel_names"?: string[];
  };
  captures: { "core:header_bytes"?: number }[];
}

/** One channel of a clip. Only IQ has `im`. */
type Signal = { re: Float64Array; im: Float64Array | undefined };

/** A source with its pipeline, and its rates over the last seconds. A rate may be NaN. */
interface Reading {
  source: Source;
  pipeline: Pipeline | undefined;
  rate: number;
  dropped: number;
  dropRate: number;
}
