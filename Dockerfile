# docker build --tag lacuna .
# docker build --tag lacuna:cuda --build-arg DEVICE=cuda .
ARG DEVICE=cpu

FROM python:3.11-slim AS environment
ENV PATH=/opt/lacuna/bin:$PATH PIP_CONSTRAINT=/source/constraints.txt PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/lacuna
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    > requirements.txt

FROM environment AS cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch \
    && pip install --requirement requirements.txt

# PyPI's torch brings the CUDA libraries with it, so the host needs only the driver.
FROM environment AS cuda
RUN sed --in-place 's/^onnxruntime/onnxruntime-gpu/' requirements.txt constraints.txt \
    && pip install --requirement requirements.txt

FROM environment AS wheel
COPY . .
RUN pip wheel --no-deps --wheel-dir /wheel .

# Only these last layers are rebuilt when the code changes.
FROM ${DEVICE}
RUN useradd --uid 10001 --create-home lacuna && install --directory --owner lacuna --mode 700 /data /cache
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-deps /wheel/*.whl
USER 10001
WORKDIR /data
ENV LACUNA_HOME=/data HF_HOME=/cache/huggingface NUMBA_CACHE_DIR=/cache/numba
EXPOSE 8000
ENTRYPOINT ["lacuna"]
CMD ["serve", "--host", "0.0.0.0"]
