# docker build -t affineur .                        CPU
# docker build -t affineur:cuda --target cuda .     NVIDIA GPU

FROM python:3.14-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/affineur \
    && /opt/affineur/bin/pip install --no-cache-dir --constraint constraints.txt ".[flaubert]"

FROM build AS build-cuda
RUN /opt/affineur/bin/pip uninstall -y onnxruntime \
    && /opt/affineur/bin/pip install --no-cache-dir "onnxruntime-gpu[cuda,cudnn]==$(sed -n 's/^onnxruntime==//p' constraints.txt)"

FROM python:3.14-slim AS runtime
RUN useradd --uid 10001 --create-home affineur && install -d -o affineur /data
USER 10001
ENV PATH=/opt/affineur/bin:$PATH AFFINEUR_BUNDLE=/bundle AFFINEUR_HOST=0.0.0.0 AFFINEUR_PORT=8000 XDG_DATA_HOME=/data
# An erasure rewrites the SQLite file through a temporary copy, for which the volume has more room than /tmp.
ENV SQLITE_TMPDIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.environ['AFFINEUR_PORT'])); c.request('GET', '/health/ready'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["affineur"]
CMD ["serve"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/affineur /opt/affineur
ENV AFFINEUR_DEVICE=cuda NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=build /opt/affineur /opt/affineur
