//! The dashboard behind nginx, with TLS.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use crate::harness::{Home, assert_has, text, until};
use crate::outside::webdriver::at_each_width;

/// All else is left as nginx has it, its buffering too. One name is passed on, and one gives way to the daemon's address.
fn nginx(port: u16, daemon: &str) -> Home {
    let mut home = Home::new();
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key -out cert";
    assert!(
        Command::new("openssl").args(certify.split(' ')).current_dir(home.path("")).output().unwrap().status.success()
    );
    let server = |names: &str, more: &str| {
        format!(
            "server {{ listen 127.0.0.1:{port} ssl; server_name {names};
             location / {{ proxy_pass http://{daemon}; proxy_set_header X-Forwarded-Proto $scheme; {more} }} }}"
        )
    };
    let scratch =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {it};")).concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}}
         http {{ access_log off; {scratch} ssl_certificate cert; ssl_certificate_key key; {} {} }}",
        server("url.localhost stranger.localhost", "proxy_set_header Host $host;"),
        server("listed.localhost", ""),
    );
    home.write("nginx.conf", config);
    home.link("nginx", "/usr/sbin/nginx".as_ref());
    let mut nginx = home.command("nginx", ["-e", "../daemon.log", "-c", "nginx.conf", "-p"]);
    home.launch(nginx.arg(home.path("")).stderr(Stdio::null()));
    until("nginx", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    home
}

#[test]
#[ignore = "needs nginx, openssl, Chromium and chromedriver"]
fn signing_in_the_stream_and_a_button_work_through_a_tls_proxy() {
    let (mut home, port) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    // A browser takes every name under `localhost` for loopback.
    let config = format!("listen = '127.0.0.1:0'\nurl = 'https://url.localhost:{port}'\nhosts = ['listed.localhost']");
    home.write("../home/config.toml", config);
    home.start();
    let _proxy = nginx(port, text(&home.json("status")["daemon"]["listen"]));
    let link = home.ok("ui");
    assert_has(&link, &format!("https://url.localhost:{port}/login"));

    at_each_width(|browser| {
        let link_to = |name: &str| link.trim().replace("url.localhost", &format!("{name}.localhost"));
        browser.visit(&link_to("stranger"));
        browser.see("body", "not known as");
        for name in ["url", "listed"] {
            browser.visit(&link_to(name));
            assert_eq!(browser.cookies()[0]["secure"], true);
            // The page also asks by the clock, so its being up to date would not show that events get through.
            browser.script(
                "window.heard = ''; window.events = new EventSource('/v1/stream');
                 for (const name of ['fleet', 'routine', 'run']) events.addEventListener(name, it => heard += it.data)",
            );
            until("the stream", || browser.script("return heard") != "");
            let job = format!("{name}-{}", browser.script("return innerWidth"));
            home.add(&job, "shell = 'echo Done.'");
            until("an event", || text(&browser.script("return heard")).contains(&job));
            browser.see(&format!("#routine-{job}"), &job);

            browser.visit(&format!("https://{name}.localhost:{port}/routines/{job}"));
            browser.click("Start");
            home.await_run(&job, "ok");
        }
    });
}
