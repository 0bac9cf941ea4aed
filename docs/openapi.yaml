openapi: 3.1.0
info:
  title: Penstock
  version: "1"
  description: >-
    Each GET route also answers HEAD. Any route may answer 405 to another method, 413 to a body of
    over 64 KiB, and 500 with a line of text. Later releases may add fields to replies.
  license: { name: Apache 2.0, identifier: Apache-2.0 }
servers:
  - url: http://127.0.0.1:9464

paths:
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics in Prometheus's text format
      description: It is open unless a token is set.
      security: [{ token: [] }, {}]
      responses:
        "200": { $ref: "#/components/responses/Text" }
        "401": { $ref: "#/components/responses/Unauthorized" }
  /healthz:
    get:
      operationId: getHealth
      summary: Whether the devices work
      security: []
      responses:
        "200": { $ref: "#/components/responses/Text" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether the devices work and the service is not stopping
      security: []
      responses:
        "200": { $ref: "#/components/responses/Text" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /:
    get:
      operationId: getPage
      summary: The status page
      security: [{ token: [] }, { readToken: [] }, { cookie: [] }]
      responses:
        "200":
          description: The page.
          content: { text/html: {} }
        "401":
          description: The same page, which holds no data and asks for the token.
          content: { text/html: {} }
        "403": { $ref: "#/components/responses/Forbidden" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /page/{name}:
    get:
      operationId: getPageFile
      summary: A script, style sheet or icon of the page
      security: []
      parameters: [{ $ref: "#/components/parameters/name" }]
      responses:
        "200":
          description: The file. It is the same in every service of a release.
          content: { text/javascript: {}, text/css: {}, image/svg+xml: {}, text/html: {} }
        "404": { $ref: "#/components/responses/NotFound" }

  /v1/status:
    get:
      operationId: getStatus
      summary: The pipelines, sources and sinks, with their counts
      security: [{ token: [] }, { readToken: [] }]
      responses:
        "200":
          description: The status.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Status" } }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "429": { $ref: "#/components/responses/Busy" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /v1/records:
    get:
      operationId: streamRecords
      summary: Records from now on, as server-sent events
      description: A record must match each key of the query, and any one value of a repeated key.
      security: [{ token: [] }, { readToken: [] }, { cookie: [] }]
      parameters:
        - $ref: "#/components/parameters/pipeline"
        - $ref: "#/components/parameters/source"
        - $ref: "#/components/parameters/stage"
        - $ref: "#/components/parameters/fields"
        - $ref: "#/components/parameters/skip_empty"
        - name: every_s
          in: query
          description: >-
            At most one record in this time for each source and stage. Events and health always pass.
          schema: { type: number, minimum: 0, maximum: 3600, default: 0 }
      responses:
        "200":
          description: >-
            An event with no name holds a Record. One named `lost` holds a Lost.
          content: { text/event-stream: {} }
        "400": { $ref: "#/components/responses/BadQuery" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "429": { $ref: "#/components/responses/Busy" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /v1/sources/{name}/snapshot.jpg:
    get:
      operationId: getSnapshot
      summary: A video source's next frame
      security: [{ token: [] }, { readToken: [] }, { cookie: [] }]
      parameters:
        - $ref: "#/components/parameters/name"
        - name: width
          in: query
          description: The most pixels across. A frame is never enlarged.
          schema: { type: integer, minimum: 16, maximum: 16384 }
        - name: annotated
          in: query
          description: Whether objects, lines and zones are drawn on.
          schema: { type: boolean, default: true }
      responses:
        "200":
          description: The upright picture.
          content: { image/jpeg: {} }
        "400": { $ref: "#/components/responses/BadQuery" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Busy" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/events:
    get:
      operationId: listEvents
      summary: A page of stored events and health records, by time
      security: [{ token: [] }, { readToken: [] }, { cookie: [] }]
      parameters:
        - $ref: "#/components/parameters/pipeline"
        - $ref: "#/components/parameters/source"
        - $ref: "#/components/parameters/stage"
        - $ref: "#/components/parameters/fields"
        - $ref: "#/components/parameters/skip_empty"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/sink"
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
        - { name: after, in: query, description: The `next` of the page before., schema: { type: string } }
        - { name: order, in: query, schema: { enum: [asc, desc], default: asc } }
        - { name: skip_health, in: query, schema: { type: boolean, default: false } }
        - { name: media, in: query, schema: { type: boolean, default: false } }
      responses:
        "200":
          description: The page. With a filter that has no index, a short one may have a `next`.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Events" } }
        "400": { $ref: "#/components/responses/BadQuery" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Busy" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /v1/events/{id}/picture.jpg:
    get:
      operationId: getEventPicture
      summary: The frame of a stored event, with its object marked
      security: [{ token: [] }, { readToken: [] }, { cookie: [] }]
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/sink"
      responses:
        "200":
          description: The upright picture.
          content: { image/jpeg: {} }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Busy" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /v1/events/{id}/clip:
    get:
      operationId: getEventClip
      summary: A clip of a stored event
      security: [{ token: [] }, { readToken: [] }, { cookie: [] }]
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/sink"
        - name: index
          in: query
          description: Which of its clips, in the order of `media`.
          schema: { type: integer, minimum: 0, default: 0 }
        - name: part
          in: query
          description: "`meta` is the SigMF metadata of a sensor's clip."
          schema: { enum: [data, meta], default: data }
        - { name: Range, in: header, description: One range of bytes., schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Clip" }
        "206": { $ref: "#/components/responses/Clip" }
        "416":
          description: The range starts beyond the file.
          content: { text/plain: {} }
        "400": { $ref: "#/components/responses/BadQuery" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Busy" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /v1/counts:
    get:
      operationId: countEvents
      summary: Stored events, counted by interval
      description: Filters and `by` take only the fields that a row can have, and filters also labels.
      security: [{ token: [] }, { readToken: [] }, { cookie: [] }]
      parameters:
        - $ref: "#/components/parameters/pipeline"
        - $ref: "#/components/parameters/source"
        - $ref: "#/components/parameters/stage"
        - $ref: "#/components/parameters/fields"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/sink"
        - name: every_s
          in: query
          description: Intervals start at its multiples since 1970.
          schema: { type: integer, minimum: 1, maximum: 31622400, default: 3600 }
        - name: by
          in: query
          description: The fields to tell apart, with commas between. Empty gives totals.
          schema: { type: string, default: "source,event,line,zone,rule,direction,label" }
        - { name: format, in: query, schema: { enum: [json, csv], default: json } }
      responses:
        "200":
          description: The counts, by time and then by the fields of `by`.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Counts" } }
            text/csv: {}
        "400": { $ref: "#/components/responses/BadQuery" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Busy" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sources/{name}:
    parameters: [{ $ref: "#/components/parameters/name" }]
    put:
      operationId: putSource
      summary: Add a source, or replace one that was added
      security: [{ token: [] }]
      requestBody:
        required: true
        description: The source's table in the configuration, with a network URI.
        content:
          application/json:
            schema: { type: object }
            example: { template: camera, uri: "rtsp://dock.example/main", labels: { site: north } }
      responses:
        "200": { $ref: "#/components/responses/Done" }
        "201": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/Refused" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "409": { $ref: "#/components/responses/Refused" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Refused" }
        "503": { $ref: "#/components/responses/Unavailable" }
    delete:
      operationId: deleteSource
      summary: Remove a source that was added
      security: [{ token: [] }]
      responses:
        "200": { $ref: "#/components/responses/Done" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/Refused" }
        "409": { $ref: "#/components/responses/Refused" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Refused" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /v1/pipelines/{name}/pause:
    post:
      operationId: pausePipeline
      summary: Start no new job
      security: [{ token: [] }]
      parameters: [{ $ref: "#/components/parameters/name" }]
      responses:
        "200": { $ref: "#/components/responses/Text" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Busy" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /v1/pipelines/{name}/resume:
    post:
      operationId: resumePipeline
      summary: End a pause
      security: [{ token: [] }]
      parameters: [{ $ref: "#/components/parameters/name" }]
      responses:
        "200": { $ref: "#/components/responses/Text" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Busy" }
        "503": { $ref: "#/components/responses/Unavailable" }
  /v1/reload:
    post:
      operationId: reload
      summary: Read the configuration again
      security: [{ token: [] }]
      responses:
        "200": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/Refused" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "409": { $ref: "#/components/responses/Refused" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Refused" }
        "503": { $ref: "#/components/responses/Unavailable" }

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: "`token` or `token_file` in `[service]`."
    readToken:
      type: http
      scheme: bearer
      description: "`STATE_DIR/read_token`. It counts only on loopback, and while no token is set."
    cookie:
      type: apiKey
      in: cookie
      name: penstock-9464
      description: "`GET /v1/status` sets it, for 5 minutes. Its name has the port in `Host`."

  parameters:
    name: { name: name, in: path, required: true, schema: { type: string, minLength: 1 } }
    id: { name: id, in: path, required: true, schema: { type: string, minLength: 1 } }
    pipeline: { name: pipeline, in: query, schema: { type: array, items: { type: string } } }
    source: { name: source, in: query, schema: { type: array, items: { type: string } } }
    stage: { name: stage, in: query, schema: { type: array, items: { type: string } } }
    fields:
      name: fields
      in: query
      description: Keys of the form `labels.NAME` or `data.FIELD`.
      style: form
      explode: true
      schema: { type: object, additionalProperties: { type: string } }
      example: { data.event: enter }
    skip_empty:
      name: skip_empty
      in: query
      description: Leaves out records whose `objects` is empty.
      schema: { type: boolean, default: false }
    since: { name: since, in: query, schema: { type: string, format: date-time } }
    until:
      name: until
      in: query
      description: Events at this very time are left out.
      schema: { type: string, format: date-time }
    sink:
      name: sink
      in: query
      description: The history sink to ask. By default, the first by name.
      schema: { type: string }

  responses:
    Clip:
      description: The file, or with 206 the part of it that was asked for.
      content: { video/mp4: {}, audio/wav: {}, application/octet-stream: {}, application/json: {} }
    Text:
      description: Success.
      content: { text/plain: {} }
    BadQuery:
      description: It names the parameter and what is wrong with it.
      content: { text/plain: {} }
    Unauthorized:
      description: The token is missing or wrong.
      content: { text/plain: {} }
    Forbidden:
      description: No token is set, and this request needs one.
      content: { text/plain: {} }
    NotFound:
      description: There is no such thing.
      content: { text/plain: {} }
    Busy:
      description: Too many requests of this kind are in progress.
      headers: { Retry-After: { schema: { type: integer } } }
      content: { text/plain: {} }
    Unavailable:
      description: It names the cause.
      content: { text/plain: {} }
    Done:
      description: The change is made. 201 is for a new source.
      content:
        application/json: { schema: { $ref: "#/components/schemas/Verdict" } }
    Refused:
      description: >-
        Nothing has changed. 400: the input is bad. 404: there is no such source. 409: the name is
        taken, a limit is reached, or it needs a restart. 500: something could not be opened or saved.
      content:
        application/json: { schema: { $ref: "#/components/schemas/Verdict" } }

  schemas:
    Count: { type: integer, minimum: 0 }
    Seconds: { type: number, minimum: 0 }
    Labels: { type: object, additionalProperties: { type: string } }
    Point:
      description: "[x, y] in fractions of the upright picture."
      type: array
      items: { type: number, minimum: 0, maximum: 1 }
      minItems: 2
      maxItems: 2

    Verdict:
      type: object
      required: [message, problems]
      properties:
        message: { type: string }
        problems:
          type: array
          items:
            type: object
            required: [line, key, message]
            properties:
              line: { type: integer, description: 0 if it has none. }
              key: { type: string }
              message: { type: string }

    Record:
      type: object
      required: [id, time, pipeline, source, stage, seq, pts, labels, data]
      properties:
        id: { type: string }
        time: { type: string, format: date-time }
        pipeline: { type: string }
        source: { type: string }
        stage: { type: string }
        seq: { $ref: "#/components/schemas/Count" }
        pts: { $ref: "#/components/schemas/Seconds" }
        labels: { $ref: "#/components/schemas/Labels" }
        data: { type: object, description: "`penstock types NAME` lists its fields." }
    Lost:
      description: How many records the reader has missed since the last such event.
      type: object
      required: [records]
      properties:
        records: { $ref: "#/components/schemas/Count" }

    Events:
      type: object
      required: [events, next]
      properties:
        events: { type: array, items: { $ref: "#/components/schemas/Record" } }
        next: { type: [string, "null"], description: Opaque. It is null on the last page. }
        media:
          description: If asked for, one for each event.
          type: array
          items:
            type: object
            required: [picture, clips]
            properties:
              picture: { type: boolean }
              clips:
                type: array
                items:
                  type: object
                  required: [source, name]
                  properties:
                    source: { type: string }
                    name: { type: string, description: The file's. }
    Counts:
      type: object
      required: [every_s, counts]
      properties:
        every_s: { type: integer }
        counts:
          type: array
          items:
            type: object
            required: [time, count]
            properties:
              time: { type: string, format: date-time, description: The start of the interval. }
              pipeline: { type: string }
              source: { type: string }
              stage: { type: string }
              event: { type: string }
              line: { type: string }
              zone: { type: string }
              rule: { type: string }
              direction: { type: string }
              label: { type: string }
              reason: { type: string }
              state: { type: string }
              count: { type: integer, minimum: 1 }

    Status:
      type: object
      required:
        [version, uptime_s, trouble, memory_bytes, memory_limit_bytes, decoders, pipelines, sources,
         sinks, histories]
      properties:
        version: { type: string }
        uptime_s: { $ref: "#/components/schemas/Seconds" }
        trouble: { type: string, description: "Why /healthz fails, or empty." }
        memory_bytes: { $ref: "#/components/schemas/Memory" }
        memory_limit_bytes: { $ref: "#/components/schemas/Memory" }
        decoders: { type: array, items: { $ref: "#/components/schemas/Decoder" } }
        pipelines: { type: array, items: { $ref: "#/components/schemas/Pipeline" } }
        sources:
          description: Sorted by name.
          type: array
          items: { $ref: "#/components/schemas/Source" }
        sinks: { type: array, items: { $ref: "#/components/schemas/Sink" } }
        histories: { type: array, items: { type: string }, description: The history sinks' names. }
    Memory:
      type: object
      required: [pinned, device]
      properties:
        pinned: { $ref: "#/components/schemas/Count" }
        device: { $ref: "#/components/schemas/Count" }
    Decoder:
      description: One pool of decoders, listed once it has been used.
      type: object
      required: [device, decoder, threads, load_ratio, frames, sessions, session_limit]
      properties:
        device: { type: string, examples: [cpu, "cuda:0"] }
        decoder: { enum: [software, nvdec, nvjpeg] }
        threads: { $ref: "#/components/schemas/Count" }
        load_ratio:
          description: What its sources ask, over what it can do. Over 1 is overload.
          type: number
          minimum: 0
        frames: { type: integer, minimum: 0, description: Packets decoded. }
        sessions: { type: integer, minimum: 0, description: Those lent to sources. 0 unless nvdec. }
        session_limit: { type: integer, minimum: 0, description: 0 unless nvdec. }
    Histogram:
      type: object
      required: [bounds, counts, sum]
      properties:
        bounds: { type: array, items: { type: number }, description: Inclusive upper bounds. }
        counts:
          description: Not cumulative. The last is of those above every bound.
          type: array
          items: { $ref: "#/components/schemas/Count" }
        sum: { type: number }
    Pipeline:
      type: object
      required:
        [name, takes, device, device_model, lanes, paused, seconds, latency_seconds,
         arrival_latency_seconds, batch_size, stages]
      properties:
        name: { type: string }
        takes: { enum: [video, samples, objects, values] }
        device: { type: string, examples: [cpu, "cuda:0"] }
        device_model: { type: string }
        lanes: { $ref: "#/components/schemas/Count" }
        paused: { type: boolean }
        seconds:
          description: Time since the pipeline was built, by state.
          type: object
          required: [busy, intra_job_gap, inter_job_gap, starved]
          additionalProperties: { $ref: "#/components/schemas/Seconds" }
        latency_seconds: { $ref: "#/components/schemas/Histogram" }
        arrival_latency_seconds: { $ref: "#/components/schemas/Histogram" }
        batch_size: { $ref: "#/components/schemas/Histogram" }
        stages: { type: array, items: { $ref: "#/components/schemas/Stage" } }
    Stage:
      description: Each comes after those that it reads.
      type: object
      required: [name, type, inputs, gives, runs_on, seconds, errors]
      properties:
        name: { type: string }
        type: { type: string }
        inputs: { type: array, items: { type: string } }
        gives: { type: string, description: "Its output's shape, for people to read." }
        runs_on: { enum: [device, host] }
        seconds: { $ref: "#/components/schemas/Histogram" }
        errors: { $ref: "#/components/schemas/Count" }
        fft_size: { type: integer, description: Of a spectrum stage. }
    Source:
      description: received = processed + the sum of dropped + in_flight.
      type: object
      required:
        [name, type, pipeline, labels, state, detail, decoder, decoding, received, processed,
         dropped, in_flight, damaged, missing, reconnects, counting]
      properties:
        name: { type: string }
        type: { type: string }
        pipeline: { type: string }
        labels: { $ref: "#/components/schemas/Labels" }
        state:
          enum: [connecting, up, stalled, unreachable, unauthorized, unsupported, failed, ended, stopped]
        detail: { type: string, description: The cause of the state. }
        decoder: { type: string, examples: [nvdec_h264, nvjpeg, avdec_h264, jpegdec] }
        decoding:
          description: How it is decoded. monitoring.md explains each way.
          enum: [own, software, shared, thinned, none]
        received: { $ref: "#/components/schemas/Count" }
        processed: { $ref: "#/components/schemas/Count" }
        dropped:
          description: By reason.
          type: object
          additionalProperties: { $ref: "#/components/schemas/Count" }
        in_flight: { $ref: "#/components/schemas/Count" }
        damaged:
          description: Pictures that the decoder had to patch, or that lean on such.
          type: integer
          minimum: 0
        missing: { $ref: "#/components/schemas/Count" }
        reconnects: { $ref: "#/components/schemas/Count" }
        counting: { type: array, items: { $ref: "#/components/schemas/Counting" } }
    Counting:
      description: The lines and zones that one count stage has for a source.
      type: object
      required: [stage, lines, zones]
      properties:
        stage: { type: string }
        lines:
          type: array
          items:
            type: object
            required: [name, from, to]
            properties:
              name: { type: string }
              from: { $ref: "#/components/schemas/Point" }
              to: { $ref: "#/components/schemas/Point" }
              classes: { type: array, items: { type: string } }
              to_left: { type: string }
              to_right: { type: string }
        zones:
          type: array
          items:
            type: object
            required: [name, polygon, min_dwell_s]
            properties:
              name: { type: string }
              polygon: { type: array, items: { $ref: "#/components/schemas/Point" } }
              min_dwell_s: { $ref: "#/components/schemas/Seconds" }
              classes: { type: array, items: { type: string } }
    Sink:
      type: object
      required: [name, up, records, dropped]
      properties:
        name: { type: string }
        up: { type: boolean }
        records: { $ref: "#/components/schemas/Count" }
        dropped: { $ref: "#/components/schemas/Count" }
