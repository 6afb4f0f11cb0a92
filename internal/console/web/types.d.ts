// What the API sends. Times are RFC 3339.

type Verdict = "good" | "watch" | "bad";

interface Status {
  version: string;
  now: string;
  reload_error?: string;
  clusters: string[];
  pipelines: Pipeline[];
}

interface Pipeline {
  name: string;
  state: "starting" | "running" | "waiting" | "standby" | "failing" | "halted" | "paused" | "finished";
  verdict: Verdict;
  source: End;
  sink: End;
  schedule?: string;
  after?: string[];
  protects: boolean;
  loss_seconds?: number;
  objective_seconds?: number;
  lag?: number;
  last_success?: string;
  last_gap?: string;
  next_run?: string;
  failing_since?: string;
  error?: string;
  warning?: string;
  partitions: number;
  held_back: number;
  shards?: { count: number; here: number[]; workers: number };
  drill?: Drill;
  samples?: Sample[];
}

interface PipelineDetail extends Pipeline {
  events: { time: string; severity: "note" | "missing" | "failed"; text: string; count: number }[];
  runs: { began: string; status: string; records: number; bytes: number; seconds: number; error?: string }[];
  behind: { topic: string; partition: number; lag: number; held?: string }[];
}

interface End {
  type: string;
  place?: string;
}

interface Sample {
  t: number;
  bytes_per_second: number;
  records_per_second: number;
  lag?: number;
}

interface Drill {
  time: string;
  passed: boolean;
  error?: string;
}

interface Snapshot {
  id: string;
  time: string;
  topics: number;
  partitions: number;
  records: number;
  bytes: number;
  behind: number;
  gaps: { topic: string; partition: number; from: number; to: number }[];
}

interface Snapshots {
  total: number;
  snapshots: Snapshot[];
  drills: Drill[];
}

interface TopicRow {
  name: string;
  partitions: number;
  replicas: number;
  offsets: number;
  under_replicated: number;
  leaderless: number;
}

interface Topic {
  name: string;
  id: string;
  configs: Record<string, string> | null;
  partitions: { partition: number; leader: number; replicas: number[] | null; in_sync: number[] | null; start: number; end: number }[] | null;
}

interface Group {
  name: string;
  state: string;
  lag: number;
  partitions: number;
  still_seconds: number;
  stalled: boolean;
  commits: { topic: string; partition: number; offset: number; end: number; lag: number }[];
}

// What an element may hold. Strings always become text.
type Child = Node | string | false | undefined | Child[];
