FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/woodlot \
    && /opt/woodlot/bin/pip install --no-cache-dir --constraint constraints.txt '.[dask]'

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home woodlot \
    && install --directory --owner woodlot --mode 700 /data /var/cache/woodlot
COPY --from=build /opt/woodlot /opt/woodlot
ENV PATH=/opt/woodlot/bin:$PATH \
    WOODLOT_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/var/cache/woodlot
USER 10001
# For the CPU that builds the image. On another kind, a container compiles its own beside these as it starts.
RUN python -c "from woodlot.training.warm import warm_up; warm_up()" \
    && python -c "from woodlot.explain.warm import warm_up; warm_up()"
VOLUME /data
EXPOSE 8000
# The empty ProxyHandler keeps the check away from a proxy that the environment may name.
HEALTHCHECK --interval=10s --timeout=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health/ready')"]
CMD ["woodlot", "serve", "--host", "0.0.0.0"]
