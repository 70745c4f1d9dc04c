FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/woodlot \
    && /opt/woodlot/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home woodlot \
    && install --directory --owner woodlot --mode 700 /data
COPY --from=build /opt/woodlot /opt/woodlot
# Kernels are compiled for the CPU they run on, so their cache lives in the volume, not in the image.
ENV PATH=/opt/woodlot/bin:$PATH \
    WOODLOT_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/data/kernels
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health/ready')"]
CMD ["woodlot", "serve", "--host", "0.0.0.0"]
